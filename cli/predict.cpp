#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cli/trained_run.hpp"
#include "run/json.hpp"
#include "troupe/core/detail/terminal.hpp"
#include "troupe/core/detail/thread_pool.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/tables/field.hpp"
#include "troupe/data/preparation.hpp"

namespace troupe::cli {
namespace {

using run::Json;

/// The samples of a range that are intact.
struct Questioned {
  std::vector<std::int64_t> indices;
  Batch batch;
};

/// It names the others.
Questioned stacked(const data::Dataset& samples, Range range, Device device, detail::ThreadPool& pool) {
  std::vector<data::Sample> made(range.size());
  std::vector<std::string> faults(range.size());
  pool.for_each(range.size(), [&](std::int64_t row) {
    try {
      made[row] = samples.sample(range.begin + row);
    } catch (const data::DamagedSample& error) {
      if (samples.size() == 1) throw;
      faults[row] = error.what();
    }
  });
  Questioned asked;
  for (std::int64_t row = 0; row < range.size(); ++row) {
    if (faults[row].empty()) {
      asked.indices.push_back(range.begin + row);
    } else {
      fmt::println(stderr, "warning: {}; it is left out", detail::without_controls(faults[row]));
    }
  }
  const auto stack = [&](HostTensor data::Sample::* part) {
    TensorType type = (made[asked.indices.front() - range.begin].*part).type();
    type.shape.insert(type.shape.begin(), std::ssize(asked.indices));
    HostTensor rows(type);
    for (auto to = rows.bytes().begin(); const std::int64_t index : asked.indices) {
      to = std::ranges::copy((made[index - range.begin].*part).bytes(), to).out;
    }
    return Tensor(rows, device);
  };
  if (!asked.indices.empty()) asked.batch = {stack(&data::Sample::input), stack(&data::Sample::target)};
  return asked;
}

/// The double that is spelt as the float is, so that 0.1 does not come out as 0.10000000149.
double shortest(float value) { return std::strtod(fmt::format("{}", value).c_str(), nullptr); }

/// Lines, and the images of an IDX file, have numbers for names.
Json number_or_text(const std::string& name) {
  const Json number = Json::parse(name, nullptr, /*allow_exceptions=*/false);
  return number.is_number_unsigned() ? number : Json(name);
}

Json likeliest(std::span<const float> logits, const std::vector<std::string>& classes) {
  const auto top = std::ranges::max_element(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - *top);
  return {{"label", classes[top - logits.begin()]}, {"probability", shortest(static_cast<float>(1 / total))}};
}

/// One object for each sample.
std::vector<Json> answers(const Output& output, std::int64_t samples, const std::vector<std::string>& classes) {
  std::vector<Json> found;
  if (output.logits.defined() && output.logits.shape() == Shape{samples, std::ssize(classes)}) {
    const std::vector<float> logits = output.logits.to_vector();
    for (std::int64_t row = 0; row < samples; ++row) {
      found.push_back(likeliest(std::span(logits).subspan(row * classes.size(), classes.size()), classes));
    }
  } else if (output.predictions.defined() && output.predictions.size() == samples) {
    for (const float value : output.predictions.to_vector()) found.push_back({{"prediction", shortest(value)}});
  } else {
    throw InputError("predict needs a task that gives one class, or one number, for each sample");
  }
  return found;
}

std::string as_csv(const Json& row, bool with_header) {
  std::string header;
  std::string line;
  for (const auto& [key, value] : row.items()) {
    const char* const comma = header.empty() ? "" : ",";
    header += comma + key;
    line += comma + (value.is_string() ? detail::csv_field(value.get<std::string>()) : value.dump());
  }
  return fmt::format("{}{}\n", with_header ? header + "\n" : "", line);
}

}  // namespace

void predict(const PredictOptions& options, const TaskFactory& make_task) {
  const Device device = describe(Device::parse(options.device)).device;
  const TrainedRun run(options.run, make_task);
  const detail::TracedTask task = run.parts();
  if (!task.data.preparation) throw InputError("this run's data does not come from files that predict could read");
  const data::Questions questions = task.data.preparation->unlabelled(options.input);
  run.load_into(task.model);
  task.model.to(device);
  task.model.train(false);

  for (const std::string& note : questions.samples->notes()) fmt::println(stderr, "{}", detail::without_controls(note));
  detail::TerminalOutput out;
  detail::ThreadPool pool(questions.samples->costly() ? allowed_cores() : 1);
  const std::int64_t at_once = Job::read(run.config()).train.micro_batch.value_or(1);
  std::int64_t answered = 0;
  for (std::int64_t next = 0, size = questions.samples->size(); next < size; next += at_once) {
    const auto [indices, batch] = stacked(*questions.samples, {next, std::min(next + at_once, size)}, device, pool);
    if (indices.empty()) continue;
    const auto found = answers(task.forward(batch), std::ssize(indices), task.data.preparation->signature().classes);
    for (std::size_t i = 0; i < found.size(); ++i, ++answered) {
      const std::string& name = questions.names[indices[i]];
      Json row{{questions.heading, questions.heading == "file" ? Json(name) : number_or_text(name)}};
      row.update(found[i]);
      out.print(options.format == "csv" ? as_csv(row, answered == 0) : run::to_text(row));
    }
  }
  if (answered == 0 && questions.samples->size() > 0) {
    throw InputError(fmt::format("{}: none of its samples can be read", options.input.string()));
  }
}

}  // namespace troupe::cli
