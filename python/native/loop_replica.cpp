#include "python/native/loop_replica.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <numeric>

#include "python/native/tensors.hpp"
#include "troupe/train/acting.hpp"

namespace troupe::python {

namespace nb = nanobind;
using namespace nb::literals;

namespace {

class LoopReplica final : public Replica {
 public:
  LoopReplica(const Loop& loop, const Outline& outline, const Job& job, const ReplicaOptions& options,
              const std::string& first_weights)
      : loop_(loop),
        outline_(outline),
        timeline_(job, outline.train_samples),
        on_gpu_(options.device.kind != Device::Kind::cpu) {
    loop_.thread.call([&] {
      const nb::object gradients = loop_.replica.attr("prepare")(
          "seed"_a = job.seed, "batch"_a = job.train.batch, "steps_per_epoch"_a = timeline_.steps_per_epoch(),
          "clip"_a = job.train.clip, "exact"_a = job.train.exact, "threads"_a = options.threads,
          "buffers"_a = options.buffers, "first_weights"_a = first_weights);
      trained_size_ = nb::cast<std::int64_t>(gradients.attr("trained_size"));
      for (const auto end : nb::cast<std::vector<std::int64_t>>(gradients.attr("bucket_ends")))
        buckets_.push_back({buckets_.empty() ? 0 : buckets_.back().end, end});
      for (const nb::handle flat : gradients.attr("flat")) {
        const auto values = nb::cast<nb::ndarray<float, nb::c_contig>>(flat, /*convert=*/false);
        buffers_.emplace_back(values.data(), values.size());
      }
    });
    if (loop_.warms_up) warm_up(*job.train.micro_batch);
  }

  std::span<const Range> buckets() const override { return buckets_; }
  std::int64_t trained_size() const override { return trained_size_; }
  std::span<float> buffer(int k) override { return buffers_.at(k); }

  void prefetch(MicroBatch micro_batch) override {
    loop_.thread.post([replica = loop_.replica, pass = pass_for(micro_batch)] {
      replica.attr("announce")(pass->step, pass->place, pass->indices);
    });
  }

  void accumulate(MicroBatch micro_batch, Destination destination, const BucketListener& listener) override {
    const std::shared_ptr<Pass> pass = pass_for(micro_batch);
    pass->destination = destination;
    pass->listener = listener;
    run(pass);
  }

  Fence clear(int k) override {
    return {reinterpret_cast<void*>(call<std::uintptr_t>("clear", k))};  // NOLINT(performance-no-int-to-ptr)
  }

  void add(int into, int from) override { call("add", into, from); }
  void measure(Step step) override { call("measure", step.number); }

  StepResult result(Step step) override {
    const auto values = call<std::vector<double>>("result", step.number);
    return {values.at(0), values.at(1), values.at(2), values.at(3) != 0, {values.begin() + 4, values.end()}};
  }

  void update(Step step, Range /*whole*/) override { call("update", step.number); }

  Tally evaluate(Range samples) override {
    const auto pass = std::make_shared<Pass>();
    pass->place = samples.begin;
    pass->indices.resize(samples.size());
    std::iota(pass->indices.begin(), pass->indices.end(), samples.begin);
    const std::vector<double> sums = run(pass);
    Tally tally{.samples = samples.size()};
    for (std::size_t i = 0; const Outline::Metric& metric : outline_.metrics)
      tally.sums[metric.name] = {sums.at(++i), sums[0]};
    return tally;
  }

  ReplicaState snapshot() override {
    ReplicaState state;
    loop_.thread.call([&] {
      state = {from_python(loop_.replica.attr("model_state")()), from_python(loop_.replica.attr("optimizer_state")())};
    });
    return state;
  }

  void restore(const ReplicaState& state) override {
    loop_.thread.call(
        [&] { loop_.replica.attr("restore")(lend_to_python(state.model), lend_to_python(state.optimizer)); });
  }

  void synchronize() override {
    if (on_gpu_) call("synchronize");
  }

  std::chrono::nanoseconds time_waiting_for_data() const override { return waited_; }

 private:
  template <class Result = void>
  Result call(const char* method, const auto&... arguments) const {
    if constexpr (std::is_void_v<Result>) {
      loop_.thread.call([&] { loop_.replica.attr(method)(arguments...); });
    } else {
      Result result{};
      loop_.thread.call([&] { result = nb::cast<Result>(loop_.replica.attr(method)(arguments...)); });
      return result;
    }
  }

  std::shared_ptr<Pass> pass_for(MicroBatch micro_batch) const {
    const Range places = timeline_.places(micro_batch);
    auto pass = std::make_shared<Pass>(true, micro_batch.step.number, timeline_.epoch(micro_batch.step), places.begin);
    for (std::int64_t place = places.begin; place < places.end; ++place)
      pass->indices.push_back(timeline_.sample(micro_batch.step, place));
    return pass;
  }

  std::vector<double> run(const std::shared_ptr<Pass>& pass) {
    std::vector<double> sums = loop_.thread.run(pass);
    waited_ += pass->waited;
    return sums;
  }

  void warm_up(std::int64_t micro_batch) try {
    accumulate({Step{1}, 0}, {}, {});
    if (outline_.valid_samples > 0) evaluate({0, std::min(micro_batch, outline_.valid_samples)});
  } catch (const ExperienceError& error) {
    throw InputError(error.what());  // So that it is told once, and not for each worker that tries again.
  }

  Loop loop_;
  const Outline& outline_;
  Timeline timeline_;
  bool on_gpu_;
  std::int64_t trained_size_ = 0;
  std::vector<Range> buckets_;
  std::vector<std::span<float>> buffers_;
  std::chrono::nanoseconds waited_{};
};

}  // namespace

std::unique_ptr<Replica> make_loop_replica(const Loop& loop, const Outline& outline, const Job& job,
                                           const ReplicaOptions& options, const std::string& first_weights) {
  return std::make_unique<LoopReplica>(loop, outline, job, options, first_weights);
}

}  // namespace troupe::python
