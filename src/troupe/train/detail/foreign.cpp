#include "troupe/train/detail/foreign.hpp"

#include "troupe/core/detail/patterns.hpp"
#include "troupe/train/detail/feeder.hpp"

namespace troupe::detail {
namespace {

bool read_accuracy(const Config& config, const data::Splits& data) {
  constexpr std::string_view key = "eval.metrics";
  using Names = std::vector<std::string>;
  bool accuracy = false;
  for (const std::string& name : config.get(key, data.classes > 0 ? Names{"accuracy"} : Names())) {
    config.require(name == "loss" || name == "accuracy", key, "names among loss, accuracy, which this program has");
    accuracy = accuracy || name == "accuracy";
  }
  return accuracy;
}

}  // namespace

ForeignJob ForeignJob::read(const Config& config, data::Splits data, std::span<const std::string> parameters) {
  const auto recipe = std::make_shared<Recipe>();
  recipe->data = std::move(data);
  read_sample_types(*recipe);
  ForeignJob job{.recipe = recipe,
                 .outline = outline_of(*recipe),
                 .accuracy = read_accuracy(config, recipe->data),
                 .frozen = read_matches(config, "model.freeze", parameters),
                 .peak_rate = config.get("optimizer.lr", default_learning_rate),
                 .schedule = read_schedule(config)};
  config.require(job.peak_rate > 0, "optimizer.lr", "more than 0");
  job.outline.metrics = {{.name = "loss"}};
  if (job.accuracy) job.outline.metrics.push_back({.name = "accuracy", .higher_is_better = true});
  return job;
}

void expect_tensors(const NamedTensors& state, const std::map<std::string, TensorType>& expected,
                    std::string_view what) {
  expect_state(state, expected, what);
}

struct HostFeeder::Parts {
  std::shared_ptr<const Recipe> recipe;
  Timeline timeline;
  std::unique_ptr<Backend> host = make_backend(Device::cpu(), {.threads = 1});
  Feeder feeder;

  Parts(const ForeignJob& foreign, const Job& job, int threads)
      : recipe(foreign.recipe), timeline(job, foreign.outline.train_samples), feeder(recipe, job, *host, threads) {}

  void hand_over(void* batch, std::int64_t samples, const Use& use) const {
    const auto rows = [&](TensorType type, std::size_t offset) {
      type.shape.insert(type.shape.begin(), samples);
      return Rows{std::move(type), static_cast<std::byte*>(batch) + offset};
    };
    use(rows(recipe->input, BatchLayout(*recipe, samples).inputs), rows(recipe->target, BatchLayout::targets));
  }
};

HostFeeder::HostFeeder(const ForeignJob& foreign, const Job& job, int threads)
    : parts_(std::make_unique<Parts>(foreign, job, threads)) {}

HostFeeder::~HostFeeder() = default;

void HostFeeder::announce(MicroBatch micro_batch) { parts_->feeder.announce(micro_batch); }

void HostFeeder::feed(MicroBatch micro_batch, const Use& use) {
  const std::int64_t samples = parts_->timeline.places(micro_batch).size();
  parts_->feeder.feed(micro_batch, [&](void* batch) { parts_->hand_over(batch, samples, use); });
}

void HostFeeder::feed_validation(Range samples, const Use& use) {
  parts_->feeder.feed_validation(samples, [&](void* batch) { parts_->hand_over(batch, samples.size(), use); });
}

std::chrono::nanoseconds HostFeeder::time_waiting() const { return parts_->feeder.time_waiting(); }

}  // namespace troupe::detail
