#include "tests/actors/support/toy.hpp"

#include <cmath>

#include "tests/actors/support/toy_replica.hpp"
#include "troupe/train/acting.hpp"

namespace troupe::toy {
namespace {

class ToyWorkload final : public Workload {
 public:
  ToyWorkload(const Options& options, float rate)
      : options_(options),
        rate_(rate),
        outline_{.train_samples = options.train_samples,
                 .valid_samples = options.valid_samples,
                 .data_fingerprint = options.fingerprint,
                 .model = {{"weights", {DType::f32, {width}}}},
                 .frozen_fingerprint = options.frozen_fingerprint,
                 .preparation = options.preparation,
                 .metrics = {{"loss"}},
                 .micro_batch_matters = options.micro_batch_matters} {
    if (options.acts_every > 0) outline_.most_sharded = Job::Strategy::central;
  }

  const Outline& outline() const override { return outline_; }
  SampleWork work(const Job& /*job*/) const override { return options_.work; }

  std::unique_ptr<Replica> make_replica(const Job& job, const ReplicaOptions& options) const override {
    return make_toy_replica(job, options_, rate_, options.buffers);
  }

  /// As if each sample took a GiB, the weights and their gradients 4 MiB each, and the optimizer 12. Recomputation
  /// takes a quarter more than its budget, and saves at most three quarters, for 30% more time.
  std::optional<MemoryNeeds> memory(const Job& job, int /*buffers*/) const override {
    constexpr std::size_t mebibyte = 1 << 20;
    const Job::Sharding& sharding = job.train.sharding;
    MemoryNeeds needs{.largest_shard = 0, .state = 16 * mebibyte};
    const std::size_t all = *job.train.micro_batch * 1024 * mebibyte;
    const std::size_t within_budget = std::clamp<std::size_t>(sharding.activation_budget / 4 * 5, all / 4, all);
    needs.base.activations = sharding.activation_budget > 0 ? within_budget : all;
    needs.recomputation = 0.4 * static_cast<double>(all - needs.base.activations) / static_cast<double>(all);
    MemoryPlan& weights = sharding.strategy == Job::Strategy::fully_sharded ? needs.shards : needs.base;
    weights.parameters = weights.gradients = 4 * mebibyte;
    (sharding.has_owners() ? needs.shards : needs.base).optimizer = 12 * mebibyte;
    return needs;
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
  options.on_act = quiet.on_act;
  options.on_update = quiet.on_update;
  auto [job, workload] = load(config, options);
  job.train.sharding = {Job::Strategy::allreduce, 1};
  const Timeline timeline(job, options.train_samples);
  const auto replica =
      workload->make_replica(job, {.buffers = collective::buffers_for_folding(timeline.micro_batches(Step{1}))});

  Course course{{weights_of(replica->snapshot().model)}, {StepResult()}, {0}};
  for (Step step{1}; step <= timeline.last_step(); ++step) {
    Acting* const acting = replica->acting();
    if (acting != nullptr && acting->groups(step) > 0) {
      acting->begin(step, {0, acting->groups(step)});
      while (!acting->advance()) {
      }
      acting->end();
    }
    const std::int64_t count = timeline.micro_batches(step);
    for (std::int64_t index = 0; const collective::Fold& fold : collective::plan_folds({0, count}, count)) {
      replica->accumulate({step, index++}, {fold.buffer}, {});
      for (const auto& [into, from] : fold.merges) replica->add(into, from);
    }
    replica->measure(step);
    replica->update(step, {0, replica->buckets().back().end});
    if (acting != nullptr) acting->commit(step);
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
