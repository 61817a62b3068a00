// On a GPU all work goes to the device's default stream, and a fence is an event on it. Both are reached through c10's
// interface for any device, so this needs no header of CUDA's and is the same code for every build of LibTorch.

#include "adapters/libtorch/replica.hpp"

#include <ATen/Parallel.h>
#include <c10/core/Event.h>

#include <array>

#include "adapters/libtorch/buffers.hpp"
#include "adapters/libtorch/gradients.hpp"
#include "adapters/libtorch/output.hpp"

namespace troupe::libtorch::detail {
namespace {

using troupe::detail::ensure;
using troupe::detail::ForeignJob;
using troupe::detail::HostFeeder;

torch::Device prepare_device(const Job& job, const ReplicaOptions& options) {
  if (job.train.fp8) throw InputError(R"(a LibTorch model cannot train in FP8; set train.precision = "bf16")");
  at::set_num_threads(options.threads);
  if (job.train.exact) {
    at::globalContext().setDeterministicAlgorithms(true, /*warn_only=*/false);
    at::globalContext().setDeterministicFillUninitializedMemory(false);
    at::globalContext().setBenchmarkCuDNN(false);
  }
  if (options.device.kind == Device::Kind::cpu) return torch::kCPU;
  if (!at::hasCUDA()) {
    throw InputError("this program's LibTorch has no CUDA; link one that has, or give --device cpu");
  }
  return {torch::kCUDA, static_cast<torch::DeviceIndex>(options.device.index)};
}

class TorchReplica final : public Replica {
 public:
  TorchReplica(Model model, ForeignJob foreign, const Job& job, const ReplicaOptions& options)
      : foreign_(std::move(foreign)),
        job_(job),
        training_(options.training),
        timeline_(job, foreign_.outline.train_samples),
        device_(prepare_device(job, options)),
        stream_(c10::Stream::DEFAULT, device_),
        feeder_(foreign_, job, options.data_threads),
        trainee_(std::move(model), foreign_, device_),
        buffers_(trainee_.buffers()),
        gradients_(trainee_.trained(), buffers_.size(), training_ ? options.buffers : 0) {
    for (std::size_t i = 0; i <= gradients_.buckets().size(); ++i) events_.emplace_back(device_.type());
    if (!training_) return;
    // LibTorch loads its kernels now, while nobody waits, and a fault in the model shows before the first epoch's end.
    accumulate({Step{1}, 0}, {}, {});
    const Range first{0, std::min(*job.train.micro_batch, foreign_.outline.valid_samples)};
    if (first.size() > 0) evaluate(first);
  }

  std::span<const Range> buckets() const override { return gradients_.buckets(); }

  std::int64_t trained_size() const override { return gradients_.trained_size(); }

  std::span<float> buffer(int k) override {
    const torch::Tensor& flat = gradients_.flat(k);
    return {flat.data_ptr<float>(), static_cast<std::size_t>(flat.numel())};
  }

  void prefetch(MicroBatch micro_batch) override { feeder_.announce(micro_batch); }

  void accumulate(MicroBatch micro_batch, Destination destination, const BucketListener& listener) override {
    const c10::DeviceGuard on_device(device_);
    const Range places = timeline_.places(micro_batch);
    std::function<void(int)> finished;
    if (listener) finished = [&](int bucket) { listener(bucket, fence(events_[bucket])); };
    with_short_errors([&] {
      Batch batch;
      damaged_ = feeder_.feed(micro_batch, uploading_to(batch));
      const std::int64_t samples = places.size() - std::ssize(damaged_);
      if (!destination.add) gradients_.flat(destination.buffer).zero_();
      if (samples == 0) {
        for (int bucket = 0; finished && bucket + 1 < std::ssize(buckets()); ++bucket) finished(bucket);
        return;
      }
      seed(micro_batch.step, places.begin);
      const Output output = trainee_.forward(batch, job_.train.precision);
      gradients_.add(destination.buffer, output.loss, output.count, samples, finished);
      buffers_.add_change(gradients_.changes(destination.buffer), static_cast<double>(samples));
      buffers_.undo();  // Only now, since the backward pass may read them.
    });
    if (finished) finished(static_cast<int>(buckets().size()) - 1);
  }

  std::span<const SampleFault> damaged() const override { return damaged_; }

  Fence clear(int k) override {
    gradients_.flat(k).zero_();
    return fence(events_.back());
  }

  void add(int into, int from) override { gradients_.flat(into).add_(gradients_.flat(from)); }

  /// It waits for the device, since the host must know which parameters the optimizer is to pass over.
  void measure(Step step) override {
    summary_ = gradients_.summary();
    scale_ = summary_.count > 0 ? 1 / summary_.count : 0;
    const StepResult result{summary_.loss * scale_, summary_.norm * scale_, trainee_.rate(factor(step)),
                            !summary_.finite};
    if (job_.train.clip) scale_ *= std::min(*job_.train.clip / (result.gradient_norm + 1e-6), 1.0);
    results_[step.number % steps_in_flight] = {step, result};
  }

  StepResult result(Step step) override {
    const auto& [measured, result] = results_[step.number % steps_in_flight];
    ensure(measured == step, "a step's result is taken after it was measured, and in time");
    return result;
  }

  void update(Step step, Range range) override {
    ensure(range == Range{0, buckets().back().end}, "a replica without owners is updated whole");
    if (!summary_.finite) return;
    const c10::DeviceGuard on_device(device_);
    with_short_errors([&] {
      gradients_.offer(summary_, scale_);
      seed(step, job_.train.batch);  // An optimizer may draw numbers too, and all workers must draw the same.
      trainee_.step(factor(step));
      if (summary_.samples > 0) buffers_.commit(gradients_.changes(0), summary_.samples);
    });
  }

  Tally evaluate(Range samples) override {
    const c10::DeviceGuard on_device(device_);
    return with_short_errors([&] {
      Batch batch;
      Tally tally{.damaged = feeder_.feed_validation(samples, uploading_to(batch))};
      const std::int64_t intact = samples.size() - std::ssize(tally.damaged);
      if (intact == 0) return tally;
      if (training_) seed(Step(), samples.begin);  // Otherwise another thread may be drawing a model.
      const troupe::Output output = on_host(trainee_.evaluate(batch, job_.train.precision), foreign_.needs_logits);
      buffers_.undo();
      tally += foreign_.tally(output, intact);
      return tally;
    });
  }

  ReplicaState snapshot() override { return trainee_.snapshot(training_); }

  void restore(const ReplicaState& state) override {
    trainee_.restore(state, training_);
    buffers_.adopt();
  }

  void synchronize() override {
    if (device_.is_cuda()) stream_.synchronize();
  }

  std::chrono::nanoseconds time_waiting_for_data() const override { return feeder_.time_waiting(); }

 private:
  HostFeeder::Use uploading_to(Batch& batch) const {
    return [&batch, this](const auto& inputs, const auto& targets) {
      batch = {upload(inputs, device_), upload(targets, device_)};
    };
  }

  /// docs/libtorch.md gives this formula. A count, unlike a hash, repeats late in a CPU generator's 32 bits.
  void seed(Step step, std::int64_t place) const {
    const auto stride = static_cast<std::uint64_t>(job_.train.batch + 1);
    at::manual_seed((job_.seed * 2654435769) + (step.number * stride) + place);
  }

  double factor(Step step) const { return foreign_.schedule(step, timeline_.last_step()) / foreign_.peak_rate; }

  Fence fence(c10::Event& event) const {
    if (!device_.is_cuda()) return {};
    event.record(stream_);
    return {event.eventId()};
  }

  ForeignJob foreign_;
  Job job_;
  bool training_;
  Timeline timeline_;
  torch::Device device_;
  c10::Stream stream_;
  HostFeeder feeder_;
  std::vector<SampleFault> damaged_;
  Trainee trainee_;
  Buffers buffers_;
  Gradients gradients_;
  std::vector<c10::Event> events_;  ///< One a bucket, and one for `clear`.

  Gradients::Summary summary_;  ///< Of the last `measure`.
  double scale_ = 0;
  std::array<std::pair<Step, StepResult>, steps_in_flight> results_;
};

}  // namespace

std::unique_ptr<Replica> make_torch_replica(Model model, const ForeignJob& foreign, const Job& job,
                                            const ReplicaOptions& options) {
  return std::make_unique<TorchReplica>(std::move(model), foreign, job, options);
}

}  // namespace troupe::libtorch::detail
