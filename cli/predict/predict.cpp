#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "cli/predict/answers.hpp"
#include "cli/predict/npy_file.hpp"
#include "cli/predict/predictor.hpp"
#include "cli/predict/progress_bar.hpp"
#include "cli/trained_run.hpp"
#include "troupe/core/detail/terminal.hpp"
#include "troupe/core/detail/thread_pool.hpp"
#include "troupe/core/error.hpp"

namespace troupe::cli {
namespace {

/// The samples of a range that are intact, and what is wrong with the others.
struct Intact {
  std::vector<std::int64_t> indices;
  std::vector<data::Sample> samples;
  std::vector<std::string> faults;
};

Intact intact_samples(const data::Dataset& samples, Range range, detail::ThreadPool& pool) {
  Intact intact{.samples = std::vector<data::Sample>(range.size()), .faults = std::vector<std::string>(range.size())};
  pool.for_each(range.size(), [&](std::int64_t row) {
    try {
      intact.samples[row] = samples.sample(range.begin + row);
    } catch (const data::DamagedSample& error) {
      if (samples.size() == 1) throw;
      intact.faults[row] = error.what();
    }
  });
  for (std::int64_t row = 0; row < range.size(); ++row) {
    if (!intact.faults[row].empty()) continue;
    std::swap(intact.samples[intact.indices.size()], intact.samples[row]);
    intact.indices.push_back(range.begin + row);
  }
  intact.samples.resize(intact.indices.size());
  std::erase(intact.faults, "");
  return intact;
}

/// The run's micro-batch is known to fit. A table's rows take so little that more of them are worth it.
std::int64_t batch_for(const Config& config, const data::Signature& signature) {
  const std::int64_t micro_batch = Job::read(config).train.micro_batch.value_or(1);
  if (signature.input.dtype != DType::f32 || signature.input.shape.size() != 1) return micro_batch;
  return std::max(micro_batch, std::min<std::int64_t>(256, (1 << 18) / signature.input.size()));
}

/// Answers the parts of an input as they come.
class Answering {
 public:
  Answering(const PredictOptions& options, const detail::TracedTask& task, Device device, std::int64_t batch)
      : options_(options),
        signature_(task.data.preparation->signature()),
        batch_(batch),
        predictor_(task, device, batch, !options.embeddings.empty()) {
    if (!options.embeddings.empty()) embeddings_.emplace(options.embeddings);
  }

  void answer(const data::Questions& questions) {
    const data::Dataset& samples = *questions.samples;
    for (const std::string& note : samples.notes()) tell(note);
    detail::ThreadPool pool(samples.costly() ? allowed_cores() : 1);
    for (std::int64_t begin = 0; begin < samples.size(); begin += batch_) {
      const Range range{begin, std::min(begin + batch_, samples.size())};
      const Intact intact = intact_samples(samples, range, pool);
      for (const std::string& fault : intact.faults) tell(fmt::format("warning: {}; it is left out", fault));
      if (!intact.samples.empty()) print(questions, intact.indices, predictor_(intact.samples));
      const double of_part = static_cast<double>(range.end) / static_cast<double>(samples.size());
      bar_.show(answered_,
                questions.progress ? std::optional(std::lerp(done_, *questions.progress, of_part)) : std::nullopt);
    }
    asked_ += samples.size();
    done_ = questions.progress.value_or(0);
  }

  void finish() {
    if (answered_ == 0 && asked_ > 0) {
      throw InputError(fmt::format("{}: none of its samples can be read", options_.input.string()));
    }
    if (embeddings_) embeddings_->publish();
  }

 private:
  void tell(std::string_view note) {
    bar_.hide();
    fmt::println(stderr, "{}", detail::without_controls(note));
  }

  void print(const data::Questions& questions, std::span<const std::int64_t> indices, const Predictions& predictions) {
    std::string text;
    if (!writer_) {
      if (!predictions.are_logits && (options_.probabilities || options_.top > 0)) {
        throw InputError(
            "--probabilities and --top need a model that predicts classes, and this one predicts a number");
      }
      text = writer_.emplace(options_, signature_, questions.heading, predictions.are_logits).header();
    }
    for (std::size_t row = 0; row < indices.size(); ++row) {
      writer_->write(questions, indices[row], predictions.outputs_of(row), text);
      if (embeddings_) embeddings_->add(predictions.embedding_of(row));
    }
    answered_ += std::ssize(indices);
    if (prints_to_terminal_) bar_.hide();
    if (prints_to_terminal_) text = detail::without_controls(text);
    if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
      throw Error("cannot write the output");
    }
  }

  const PredictOptions& options_;
  const data::Signature& signature_;
  std::int64_t batch_;
  Predictor predictor_;
  std::optional<AnswerWriter> writer_;
  std::optional<NpyFile> embeddings_;
  bool prints_to_terminal_ = isatty(STDOUT_FILENO) != 0;
  ProgressBar bar_;
  std::int64_t asked_ = 0;
  std::int64_t answered_ = 0;
  double done_ = 0;  ///< The share of the input before the part at hand.
};

}  // namespace

void predict(const PredictOptions& options, const TaskFactory& make_task) {
  if (!options.embeddings.empty() && options.embeddings.extension() != ".npy") {
    throw InputError(fmt::format("--embeddings writes a NumPy file, so its name must end in .npy, and {} does not",
                                 options.embeddings.string()));
  }
  const Device device = describe(Device::parse(options.device)).device;
  const TrainedRun run(options.run, make_task);
  const detail::TracedTask task = run.parts();
  if (!task.data.preparation) throw InputError("this run's data does not come from files that predict could read");
  run.attach_to(task.model);

  const data::Preparation& preparation = *task.data.preparation;
  Answering answering(options, task, device, batch_for(run.config(), preparation.signature()));
  preparation.stream_unlabelled(options.input, options.keep,
                                [&](const data::Questions& part) { answering.answer(part); });
  answering.finish();
}

}  // namespace troupe::cli
