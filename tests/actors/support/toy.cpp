#include "tests/actors/support/toy.hpp"

#include <algorithm>
#include <cmath>

#include "troupe/core/detail/hash.hpp"
#include "troupe/core/error.hpp"

namespace troupe::toy {
namespace {

constexpr std::int64_t width = 12;
constexpr std::int64_t buffer_size = 3 * Replica::block;
constexpr std::int64_t stride = buffer_size / width;  ///< Between two weights' gradients.
constexpr std::int64_t loss_at = buffer_size - 2;
constexpr std::int64_t count_at = buffer_size - 1;
constexpr std::int64_t first_valid_sample = 1'000'000;

float feature(std::int64_t sample, std::int64_t index) {
  return detail::unit_interval(detail::derive(sample, index)) - 0.5F;
}

class ToyReplica final : public Replica {
 public:
  ToyReplica(const Job& job, Options options, float rate, int buffers)
      : timeline_(job, options.train_samples),
        options_(std::move(options)),
        rate_(rate),
        buffers_(buffers, std::vector<float>(buffer_size)) {}

  std::span<const Range> buckets() const override { return buckets_; }
  std::span<float> buffer(int k) override { return buffers_.at(k); }
  void prefetch(MicroBatch micro_batch) override { timeline_.places(micro_batch); }

  void accumulate(MicroBatch micro_batch, Destination destination, const BucketListener& listener) override {
    options_.on_accumulate(micro_batch);
    if (!destination.add) clear(destination.buffer);
    const std::span<float> sums = buffer(destination.buffer);
    const Range places = timeline_.places(micro_batch);
    for (std::int64_t place = places.begin; place < places.end; ++place) {
      const std::int64_t sample = timeline_.sample(micro_batch.step, place);
      const float error = options_.poisoned_samples.contains(sample) ? std::nanf("") : error_of(sample);
      for (std::int64_t i = 0; i < width; ++i) sums[i * stride] += 2 * error * feature(sample, i);
      sums[loss_at] += error * error;
      sums[count_at] += 1;
    }
    for (int bucket = 0; listener && bucket < std::ssize(buckets_); ++bucket) listener(bucket, {});
  }

  Fence clear(int k) override {
    std::ranges::fill(buffer(k), 0.0F);
    return {};
  }

  void add(int into, int from) override {
    std::ranges::transform(buffer(into), buffer(from), buffer(into).begin(), std::plus());
  }

  void measure(Step step) override {
    const std::span<const float> sums = buffer(0);
    double squares = 0;
    for (std::int64_t i = 0; i < width; ++i) squares += std::pow(sums[i * stride] / sums[count_at], 2);
    skipping_ = !std::isfinite(squares);
    results_[step.number % steps_in_flight] = {step,
                                               {sums[loss_at] / sums[count_at], std::sqrt(squares), rate_, skipping_}};
  }

  StepResult result(Step step) override {
    const auto& [measured, result] = results_[step.number % steps_in_flight];
    detail::ensure(measured == step, "a result is taken in time");
    return result;
  }

  void update(Step step, Range /*range*/) override {
    for (std::int64_t i = 0; i < width && !skipping_; ++i) {
      momentum_[i] = (0.5F * momentum_[i]) + (buffer(0)[i * stride] / buffer(0)[count_at]);
      weights_[i] -= rate_ * momentum_[i];
    }
    options_.on_update(step, weights_);
  }

  Tally evaluate(Range samples) override {
    double loss = 0;
    for (std::int64_t i = samples.begin; i < samples.end; ++i) {
      loss += std::pow(error_of(first_valid_sample + i, options_.valid_truth), 2);
    }
    return {samples.size(), {{"loss", {loss}}}};
  }

  ReplicaState snapshot() override {
    return {{{"weights", HostTensor(weights_, {width})}}, {{"momentum", HostTensor(momentum_, {width})}}};
  }

  void restore(const ReplicaState& state) override {
    weights_ = weights_of(state.model);
    std::ranges::copy(state.optimizer.at("momentum").values<float>(), momentum_.begin());
  }

  void synchronize() override {}
  std::chrono::nanoseconds time_waiting_for_data() const override { return {}; }

 private:
  /// The truth has all weights equal.
  float error_of(std::int64_t sample, float truth = 1) const {
    float error = 0;
    for (std::int64_t i = 0; i < width; ++i) error += (weights_[i] - truth) * feature(sample, i);
    return error;
  }

  Timeline timeline_;
  Options options_;
  float rate_;
  std::array<Range, 2> buckets_{{{0, 2 * block}, {2 * block, buffer_size}}};
  std::vector<std::vector<float>> buffers_;
  std::vector<float> weights_ = std::vector<float>(width);
  std::vector<float> momentum_ = std::vector<float>(width);
  std::array<std::pair<Step, StepResult>, steps_in_flight> results_;
  bool skipping_ = false;
};

class ToyWorkload final : public Workload {
 public:
  ToyWorkload(const Options& options, float rate)
      : options_(options),
        rate_(rate),
        outline_{.train_samples = options.train_samples,
                 .valid_samples = options.valid_samples,
                 .data_fingerprint = options.fingerprint,
                 .model = {{"weights", {DType::f32, {width}}}},
                 .preparation = options.preparation,
                 .metrics = {{"loss"}}} {}

  const Outline& outline() const override { return outline_; }

  std::unique_ptr<Replica> make_replica(const Job& job, const ReplicaOptions& options) const override {
    return std::make_unique<ToyReplica>(job, options_, rate_, options.buffers);
  }

  /// As if each sample took a GiB.
  std::optional<MemoryPlan> memory(const Job& job, int /*buffers*/) const override {
    return MemoryPlan{.activations = static_cast<std::size_t>(*job.train.micro_batch) << 30};
  }

  std::map<std::string, double> report(const Tally& tally) const override {
    return {{"loss", tally.sums.at("loss").at(0) / static_cast<double>(tally.samples)}};
  }

 private:
  Options options_;
  float rate_;
  Outline outline_;
};

void find_end(Course& course, const Job& job, const actors::Calendar& calendar) {
  course.end = course.model = calendar.last_step();
  if (!job.eval.stopping) return;
  double best = HUGE_VAL;
  double mark = HUGE_VAL;
  course.end = {};
  for (std::int64_t stale = 0; stale < job.eval.stopping->patience && course.end < calendar.last_step();) {
    course.end = calendar.next_evaluation(course.end);
    const double loss = course.valid_losses[course.end.number];
    if (loss < best) best = loss, course.model = course.end;
    ++stale;
    if (loss < mark - job.eval.stopping->min_delta) mark = loss, stale = 0;
  }
}

}  // namespace

actors::LoadedJob load(const Config& config, const Options& options) {
  return {Job::read(config), std::make_unique<ToyWorkload>(options, config.get("toy.rate", 0.1))};
}

Course train_plainly(const Config& config, Options options) {
  const Options quiet;
  options.on_accumulate = quiet.on_accumulate;
  options.on_update = quiet.on_update;
  const auto [job, workload] = load(config, options);
  const Timeline timeline(job, options.train_samples);
  const auto replica = workload->make_replica(job, {.buffers = actors::buffers_needed(timeline, true)});

  Course course{{weights_of(replica->snapshot().model)}, {StepResult()}, {0}};
  for (Step step{1}; step <= timeline.last_step(); ++step) {
    const std::int64_t count = timeline.micro_batches(step);
    for (std::int64_t index = 0; const collective::Fold& fold : collective::plan_folds({0, count}, count)) {
      replica->accumulate({step, index++}, {fold.buffer}, {});
      for (const auto& [into, from] : fold.merges) replica->add(into, from);
    }
    replica->measure(step);
    replica->update(step, {0, buffer_size});
    course.weights.push_back(weights_of(replica->snapshot().model));
    course.results.push_back(replica->result(step));
    course.valid_losses.push_back(workload->report(replica->evaluate({0, options.valid_samples})).at("loss"));
  }
  find_end(course, job, {job, workload->outline()});
  return course;
}

std::vector<float> weights_of(const NamedTensors& model) {
  const std::span<const float> values = model.at("weights").values<float>();
  return {values.begin(), values.end()};
}

}  // namespace troupe::toy
