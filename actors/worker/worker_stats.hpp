#pragma once

#include <atomic>
#include <mutex>
#include <utility>

#include "actors/messages.hpp"

namespace troupe::actors {

/// What a worker's next heartbeat will say. It is shared and not sent, because the device's thread may be stuck, and
/// because a message for each micro-batch would wake another thread thousands of times a second.
class WorkerStats {
 public:
  explicit WorkerStats(const Environment& environment)
      : epoch_(environment.now() -
               std::chrono::duration_cast<Duration>(std::chrono::duration<double>(environment.unix_time()))) {}

  void set_working(bool working) {
    const std::scoped_lock lock(mutex_);
    next_.working = working;
    ++next_.progress;
  }

  void note_progress() {
    const std::scoped_lock lock(mutex_);
    ++next_.progress;
  }

  /// The aggregator counts the generations that it has left, so that long work can notice before it reads its mail.
  void note_abort() { ++aborts_; }
  std::int64_t aborts() const { return aborts_; }

  void spend(Duration PhaseTimes::* phase, Duration time) {
    const std::scoped_lock lock(mutex_);
    next_.account.spent.*phase += time;
  }

  void note_micro_batch(Duration time) {
    const std::scoped_lock lock(mutex_);
    ++next_.account.micro_batches;
    next_.account.micro_batch_time += time;
  }

  void note_reduced(std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    next_.account.reduced_bytes += bytes;
  }

  void set_gpu(const std::optional<GpuReading>& reading) {
    const std::scoped_lock lock(mutex_);
    next_.vitals.gpus.assign(reading ? 1 : 0, reading.value_or(GpuReading()));
  }

  void trace_steps(Range steps) {
    const std::scoped_lock lock(mutex_);
    traced_ = steps;
  }

  bool traces(Step step) {
    const std::scoped_lock lock(mutex_);
    return step.number >= traced_.begin && step.number < traced_.end;
  }

  /// Does nothing unless the span's step is traced.
  void trace(Span span, Time begin, Time end) {
    if (!traces(span.step)) return;
    span.begin = begin - epoch_;
    span.length = end - begin;
    const std::scoped_lock lock(mutex_);
    if (next_.account.spans.size() < max_spans) next_.account.spans.push_back(span);
  }

  Account take_account() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(next_.account, {});
  }

  Heartbeat take() {
    const std::scoped_lock lock(mutex_);
    return {next_.working, next_.progress, std::exchange(next_.account, {}), next_.vitals};
  }

 private:
  std::atomic<std::int64_t> aborts_ = 0;
  /// As many as easily fit in a frame.
  static constexpr std::size_t max_spans = Link::max_frame / 2 / sizeof(Span);

  Time epoch_;  ///< 1970, by the steady clock.
  std::mutex mutex_;
  Heartbeat next_;
  Range traced_;
};

}  // namespace troupe::actors
