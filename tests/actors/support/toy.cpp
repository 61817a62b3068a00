#include "tests/actors/support/toy.hpp"

#include <algorithm>
#include <cmath>

#include "troupe/core/detail/hash.hpp"
#include "troupe/core/error.hpp"
#include "troupe/train/ownership.hpp"

namespace troupe::toy {
namespace {

constexpr std::int64_t width = 12;
constexpr std::int64_t trained = 3 * Replica::block;
constexpr std::int64_t buffer_size = trained + 2;
constexpr std::int64_t stride = trained / width;  ///< Between two weights' gradients.
constexpr std::int64_t loss_at = buffer_size - 2;
constexpr std::int64_t count_at = buffer_size - 1;
constexpr std::int64_t first_valid_sample = 1'000'000;

float feature(std::int64_t sample, std::int64_t index) {
  return detail::unit_interval(detail::derive(sample, index)) - 0.5F;
}

class ToyReplica final : public Replica, private Ownership {
 public:
  ToyReplica(const Job& job, Options options, float rate, const ReplicaOptions& replica)
      : timeline_(job, options.train_samples),
        options_(std::move(options)),
        rate_(rate),
        buffers_(replica.buffers, std::vector<float>(buffer_size)) {
    ToyReplica::own({0, replica.sliced ? 0 : trained});
  }

  std::span<const Range> buckets() const override { return buckets_; }
  std::int64_t trained_size() const override { return trained; }
  Ownership* ownership() override { return this; }
  std::span<float> buffer(int k) override { return buffers_.at(k); }
  void prefetch(MicroBatch micro_batch) override { timeline_.places(micro_batch); }

  void accumulate(MicroBatch micro_batch, Destination destination, const BucketListener& listener) override {
    options_.on_accumulate(micro_batch);
    const std::span<float> sums = buffer(destination.buffer);
    if (!destination.add) {  // As in a traced model, the padding between gradients stays as it is, and is in the norm.
      for (std::int64_t i = 0; i < width; ++i) sums[i * stride] = 0;
      sums[loss_at] = sums[count_at] = 0;
    }
    const Range places = timeline_.places(micro_batch);
    damaged_.clear();
    for (std::int64_t place = places.begin; place < places.end; ++place) {
      const std::int64_t sample = timeline_.sample(micro_batch.step, place);
      if (options_.damaged_samples.contains(sample)) {
        damaged_.push_back({sample, "photo " + std::to_string(sample) + " is damaged"});
        continue;
      }
      const float error = options_.poisoned_samples.contains(sample) ? std::nanf("") : error_of(sample);
      for (std::int64_t i = 0; i < width; ++i) sums[i * stride] += 2 * error * feature(sample, i);
      sums[loss_at] += error * error;
      sums[count_at] += 1;
    }
    for (int bucket = 0; listener && bucket < std::ssize(buckets_); ++bucket) listener(bucket, {});
  }

  std::span<const SampleFault> damaged() const override { return damaged_; }

  Fence clear(int k) override {
    std::ranges::fill(buffer(k), 0.0F);
    return {};
  }

  void add(int into, int from) override {
    std::ranges::transform(buffer(into), buffer(from), buffer(into).begin(), std::plus());
  }

  void measure(Step step) override { measure_with(step, squares_of({0, width})); }

  StepResult result(Step step) override {
    const auto& [measured, result] = results_[step.number % steps_in_flight];
    detail::ensure(measured == step, "a result is taken in time");
    return result;
  }

  void update(Step step, Range range) override {
    for (std::int64_t i = range.begin / stride; i < range.end / stride && !skipping_; ++i) {
      momentum_[i] = (0.5F * momentum_[i]) + (buffer(0)[i * stride] / buffer(0)[count_at]);
      weights_[i] -= rate_ * momentum_[i];
    }
    if (range.end == buffer_size) options_.on_update(step, weights_, owned_);
  }

  Tally evaluate(Range samples) override {
    double loss = 0;
    std::vector<SampleFault> damaged;
    for (std::int64_t i = samples.begin; i < samples.end; ++i) {
      if (options_.damaged_valid_samples.contains(i)) {
        damaged.push_back({i, "held-out photo " + std::to_string(i) + " is damaged"});
        continue;
      }
      loss += std::pow(error_of(first_valid_sample + i, options_.valid_truth), 2);
    }
    return {samples.size() - std::ssize(damaged), {{"loss", {loss}}}, damaged};
  }

  ReplicaState snapshot() override { return state_of(weights_, momentum_); }

  void restore(const ReplicaState& state) override {
    weights_ = weights_of(state.model);
    for (std::int64_t i = owned_.begin; i < owned_.end; ++i)
      momentum_[i] = state.optimizer.at("momentum").values<float>()[i];
  }

  void synchronize() override {}
  std::chrono::nanoseconds time_waiting_for_data() const override { return {}; }

 private:
  void own(Range slice) override {
    owned_ = {slice.begin / stride, slice.end / stride};
    for (std::int64_t i = 0; i < width; ++i) momentum_[i] = owns(i) ? 0 : std::nanf("");
  }

  std::span<float> square_slice() override {
    squares_ = squares_of(owned_);
    return {&squares_, 1};
  }

  void measure_from_squares(Step step) override { measure_with(step, squares_); }

  void publish() override {
    for (std::int64_t i = owned_.begin; i < owned_.end; ++i) buffer(0)[i * stride] = weights_[i];
  }

  void adopt() override {
    for (std::int64_t i = 0; i < width; ++i) {
      if (!owns(i)) weights_[i] = buffer(0)[i * stride];
    }
  }

  NamedTensors shard() override {
    NamedTensors shard;
    for (std::int64_t i = owned_.begin; i < owned_.end; ++i)
      shard[std::to_string(i)] = {std::vector{weights_[i], momentum_[i]}, {2}};
    return shard;
  }

  ReplicaState assemble(std::span<const NamedTensors> shards) const override {
    NamedTensors all;
    for (const NamedTensors& shard : shards) all.insert(shard.begin(), shard.end());
    std::vector<float> weights;
    std::vector<float> momentum;
    for (std::int64_t i = 0; i < width; ++i) {
      const std::span<const float> both = all.at(std::to_string(i)).values<float>();
      weights.push_back(both[0]);
      momentum.push_back(both[1]);
    }
    return state_of(weights, momentum);
  }

  static ReplicaState state_of(const std::vector<float>& weights, const std::vector<float>& momentum) {
    return {{{"weights", HostTensor(weights, {width})}}, {{"momentum", HostTensor(momentum, {width})}}};
  }

  bool owns(std::int64_t weight) const { return weight >= owned_.begin && weight < owned_.end; }

  float squares_of(Range weights) {
    float squares = 0;
    for (std::int64_t i = weights.begin; i < weights.end; ++i) {
      for (const float gradient_or_padding : buffer(0).subspan(i * stride, 2)) {
        squares += gradient_or_padding * gradient_or_padding;
      }
    }
    return squares;
  }

  void measure_with(Step step, float squares) {
    const float count = buffer(0)[count_at];
    skipping_ = !std::isfinite(squares);
    results_[step.number % steps_in_flight] = {
        step, {buffer(0)[loss_at] / count, std::sqrt(squares) / count, rate_, skipping_}};
  }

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
  std::vector<SampleFault> damaged_;
  Range owned_;  ///< Of the weights.
  float squares_ = 0;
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
                 .metrics = {{"loss"}},
                 .micro_batch_matters = options.micro_batch_matters} {}

  const Outline& outline() const override { return outline_; }

  std::unique_ptr<Replica> make_replica(const Job& job, const ReplicaOptions& options) const override {
    return std::make_unique<ToyReplica>(job, options_, rate_, options);
  }

  /// As if each sample took a GiB, and the optimizer 12 MiB.
  std::optional<MemoryPlan> memory(const Job& job, int /*buffers*/) const override {
    return MemoryPlan{.optimizer = 12U << 20, .activations = static_cast<std::size_t>(*job.train.micro_batch) << 30};
  }

  std::map<std::string, double> report(const Tally& tally) const override {
    return {{"loss", tally.sums.at("loss").at(0) / static_cast<double>(tally.samples)}};
  }

 private:
  Options options_;
  float rate_;
  Outline outline_;
};

void find_end(Course& course, const Job& job, const run::RunSchedule& schedule) {
  course.end = course.model = schedule.last_step();
  if (!job.eval.stopping) return;
  double best = HUGE_VAL;
  double mark = HUGE_VAL;
  course.end = {};
  for (std::int64_t stale = 0; stale < job.eval.stopping->patience && course.end < schedule.last_step();) {
    course.end = schedule.next_evaluation(course.end);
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
