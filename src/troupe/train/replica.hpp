#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "troupe/core/fence.hpp"
#include "troupe/core/host_tensor.hpp"
#include "troupe/train/tally.hpp"
#include "troupe/train/timeline.hpp"

namespace troupe {

class Acting;
class Ownership;

/// All that a replica needs to go on from a step, under PyTorch's names and in its layouts.
struct ReplicaState {
  NamedTensors model;
  NamedTensors optimizer;
};

/// What a step's summed gradient says.
struct StepResult {
  double loss = 0;
  double gradient_norm = 0;  ///< Before clipping.
  double learning_rate = 0;
  bool skipped = false;         ///< Something in the buffer is not finite, so `update` changes nothing.
  std::vector<double> figures;  ///< One for each of the outline's; NaN for one that is not known yet.
};

/// One copy of a model with its optimizer and its data, on one device.
///
/// A *gradient buffer* is one flat array of floats with all that adds up over a step's micro-batches: the gradient of
/// the summed loss, that loss, its count, and the sums behind running statistics. So a step is: fill buffers, add them
/// over all workers into buffer 0, `measure`, `update`. Only `update` and `restore` change the state.
///
/// One thread at a time calls a replica. Work is queued on the device in the order of the calls, and may not be done
/// when a call returns, unless it returns values.
class Replica {
 public:
  /// Buckets and cuts lie at multiples of this many floats.
  static constexpr std::int64_t block = 1024;

  /// How many steps may be measured before the oldest one's `result` is taken.
  static constexpr int steps_in_flight = 4;

  struct Destination {
    int buffer = 0;
    bool add = false;  ///< Add to what the buffer holds, instead of overwriting it.
  };

  /// Told of each bucket, in order, as soon as the work that completes it is queued.
  using BucketListener = std::function<void(int bucket, Fence complete)>;

  virtual ~Replica() = default;

  /// Slices that cover a buffer, in the order in which the backward pass completes them; the same on every replica.
  virtual std::span<const Range> buckets() const = 0;

  /// The last place up to this one where a range given to `update` may begin or end. Each bucket begins at such a cut.
  virtual std::int64_t cut_before(std::int64_t place) const { return place - (place % block); }

  /// How many floats at the start of a buffer are gradients of parameters, which may be rounded on their way or shared
  /// out among owners. It is a cut.
  virtual std::int64_t trained_size() const { return 0; }

  /// Null for a replica that moves its state only by `snapshot` and `restore`, and so only follows `allreduce`.
  virtual Ownership* ownership() { return nullptr; }

  /// Null for a replica that acts in no environments.
  virtual Acting* acting() { return nullptr; }

  /// Buffer number k, in the device's memory. It never moves.
  virtual std::span<float> buffer(int k) = 0;

  /// A hint that this micro-batch comes after those already announced, so that it can be loaded ahead.
  virtual void prefetch(MicroBatch micro_batch) = 0;

  /// Runs a micro-batch forward and backward. Without a listener the device runs it in one piece.
  virtual void accumulate(MicroBatch micro_batch, Destination destination, const BucketListener& listener) = 0;

  /// The samples that the last `accumulate` left out. They count for nothing in its buffer.
  virtual std::span<const SampleFault> damaged() const { return {}; }

  /// Zeroes a buffer: the share of a worker that was assigned no micro-batch.
  virtual Fence clear(int buffer) = 0;

  /// Adds one buffer to another.
  virtual void add(int into, int from) = 0;

  /// Works out, on the device, the norm of buffer 0 and the scale that turns it into the step's clipped mean gradient.
  /// It may be called again for the same step.
  virtual void measure(Step step) = 0;

  /// Waits for the last `measure` of this step.
  virtual StepResult result(Step step) = 0;

  /// Applies the optimizer to a range of buffer 0, with the scale of the last `measure`. Running statistics and the
  /// optimizer's step count move with the range that holds the buffer's end, which must come last.
  virtual void update(Step step, Range range) = 0;

  /// Evaluates these samples of the validation set: at most a micro-batch of them.
  virtual Tally evaluate(Range samples) = 0;

  /// Goes a little further in answering the outline's prompts, or begins `afresh`, and returns the answers in the end.
  /// There are none if it does not hold all weights.
  virtual std::optional<std::vector<std::string>> answer_prompts(bool /*afresh*/) { return std::vector<std::string>(); }

  /// A copy of the whole state, between steps.
  virtual ReplicaState snapshot() = 0;

  /// Takes another replica's state. If it does not fit, this throws an InputError that names the tensor, and nothing
  /// has changed.
  virtual void restore(const ReplicaState& state) = 0;

  /// Waits until the device has done all that is queued.
  virtual void synchronize() = 0;

  /// How long calls have waited for samples so far.
  virtual std::chrono::nanoseconds time_waiting_for_data() const = 0;
};

}  // namespace troupe
