#include "troupe/train/detail/foreign.hpp"

#include <algorithm>
#include <future>

#include "troupe/core/detail/edition.hpp"
#include "troupe/core/detail/patterns.hpp"
#include "troupe/data/detail/intact.hpp"
#include "troupe/metrics/detail/report.hpp"
#include "troupe/train/detail/feeder.hpp"

namespace troupe::detail {
namespace {

Rows rows_of(std::int64_t samples, TensorType type, const void* values) {
  type.shape.insert(type.shape.begin(), samples);
  return {std::move(type), values};
}

Output example_output(const Recipe& recipe, std::int64_t samples, const ForeignJob::Evaluate& evaluate) {
  const data::Sample sample = first_intact(*recipe.data.train);
  std::vector<std::byte> inputs;
  std::vector<std::byte> targets;
  for (std::int64_t i = 0; i < samples; ++i) {
    std::ranges::copy(sample.input.bytes(), std::back_inserter(inputs));
    std::ranges::copy(sample.target.bytes(), std::back_inserter(targets));
  }
  return evaluate(rows_of(samples, recipe.input, inputs.data()), rows_of(samples, recipe.target, targets.data()));
}

}  // namespace

ForeignJob ForeignJob::read(const Config& config, data::Splits data, std::span<const std::string> tensors) {
  ForeignJob job{.recipe = std::make_shared<Recipe>(Recipe{.data = std::move(data)}),
                 .frozen = read_matches(config, "model.freeze", tensors),
                 .freezes_statistics = !is_first_edition(),
                 .peak_rate = config.get("optimizer.lr", default_learning_rate),
                 .schedule = read_schedule(config)};
  config.require(job.peak_rate > 0, "optimizer.lr", "more than 0");
  config.require(read_state_dtype(config) == DType::f32, "optimizer.precision",
                 R"("f32", the only one for a LibTorch model, whose own optimizer keeps its state)");
  config.require(read_ema(config) == 0, "optimizer.ema", "no value, since a LibTorch model's weights are not averaged");
  read_sample_types(*job.recipe);
  return job;
}

void ForeignJob::choose_metrics(const Config& config, const Evaluate& evaluate) {
  const auto names = config.find<std::vector<std::string>>("eval.metrics");
  Output output{.loss = Tensor(HostTensor(0.0F)), .count = Tensor(HostTensor(1.0F))};
  if (!names || !names->empty()) output = example_output(*recipe, 2, evaluate);
  recipe->metrics = read_metrics(config, [&](std::int64_t /*samples*/) { return output; }, {});
  outline = outline_of(*recipe);
  output.logits = {};
  needs_logits = std::ranges::any_of(recipe->metrics,
                                     [&](const Metric& metric) { return !find_metric(metric.name)->need.met(output); });
}

/// On a thread of its own, since our kernels may set their caller's number of OpenMP threads, which is LibTorch's too.
Tally ForeignJob::tally(const Output& output, std::int64_t samples) const {
  Tally tally{.samples = samples};
  std::async(std::launch::async, [&] {
    for (const Metric& metric : recipe->metrics) {
      std::vector<HostTensor> values;
      for (const Tensor& tensor : tensors_for(metric, output)) values.push_back(tensor.read());
      tally.sums[metric.name] = sums_from(metric, values);
    }
  }).get();
  return tally;
}

std::map<std::string, double> ForeignJob::report(const Tally& tally) const { return values_of(recipe->metrics, tally); }

std::map<std::string, CountTable> ForeignJob::tables(const Tally& tally) const {
  return tables_of(recipe->metrics, tally);
}

void expect_tensors(const NamedTensors& state, const std::map<std::string, TensorType>& expected,
                    std::string_view what) {
  expect_state(state, expected, what);
}

struct HostFeeder::Parts {
  std::shared_ptr<const Recipe> recipe;
  std::unique_ptr<Backend> host = make_backend(Device::cpu(), {.threads = 1});
  Feeder feeder;

  Parts(const ForeignJob& foreign, const Job& job, int threads)
      : recipe(foreign.recipe), feeder(recipe, job, *host, threads) {}

  void hand_over(void* batch, const BatchSize& size, const Use& use) const {
    const auto* const bytes = static_cast<const std::byte*>(batch);
    use(rows_of(size.samples, recipe->input, bytes + BatchLayout(*recipe, size).inputs),
        rows_of(size.samples, recipe->target, bytes + BatchLayout::targets));
  }
};

HostFeeder::HostFeeder(const ForeignJob& foreign, const Job& job, int threads)
    : parts_(std::make_unique<Parts>(foreign, job, threads)) {}

HostFeeder::~HostFeeder() = default;

void HostFeeder::announce(MicroBatch micro_batch) { parts_->feeder.announce(micro_batch); }

std::vector<SampleFault> HostFeeder::feed(MicroBatch micro_batch, const Use& use) {
  return parts_->feeder.feed(micro_batch,
                             [&](void* batch, const BatchSize& rows) { parts_->hand_over(batch, rows, use); });
}

std::vector<SampleFault> HostFeeder::feed_validation(Range samples, const Use& use) {
  return parts_->feeder.feed_validation(
      samples, [&](void* batch, const BatchSize& rows) { parts_->hand_over(batch, rows, use); });
}

std::chrono::nanoseconds HostFeeder::time_waiting() const { return parts_->feeder.time_waiting(); }

}  // namespace troupe::detail
