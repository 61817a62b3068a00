#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>
#include <variant>

#include "troupe/core/detail/thread_pool.hpp"
#include "troupe/graph/detail/backend.hpp"
#include "troupe/train/detail/layout.hpp"
#include "troupe/train/tally.hpp"

namespace troupe::detail {

/// Brings micro-batches to a device in the form of the slot `batch`. Those that were announced are loaded ahead by a
/// thread of its own, and any other on the spot. A damaged sample makes its micro-batch shorter.
class Feeder {
 public:
  /// How many micro-batches it holds at once.
  static constexpr int stagings = 4;

  /// Takes a micro-batch's place on the device, which is valid for the work that it queues, and its size.
  using Use = std::function<void(void* batch, const BatchSize& size)>;

  /// The back end must outlive the feeder. Up to `threads` make the samples of a micro-batch.
  Feeder(std::shared_ptr<const Recipe> recipe, const Job& job, Backend& backend, int threads);

  /// Has this make the samples, in place of the data set. It needs the weights, so nothing is then loaded ahead.
  void take_from(Collector& collector) { collector_ = &collector; }

  void announce(MicroBatch micro_batch) {
    if (collector_ == nullptr) place(micro_batch);
  }

  /// Returns the samples that are damaged, and calls `use` unless all are. Announcements that came before this
  /// micro-batch's are dropped.
  std::vector<SampleFault> feed(MicroBatch micro_batch, const Use& use) { return deliver(micro_batch, use); }

  /// The same for samples of the validation set. If they are costly, those that follow are loaded ahead.
  std::vector<SampleFault> feed_validation(Range samples, const Use& use);

  std::chrono::nanoseconds time_waiting() const { return time_waiting_; }

 private:
  /// A range is of the validation set.
  using Order = std::variant<MicroBatch, Range>;

  /// What a staging holds.
  struct Contents {
    BatchSize size;
    std::vector<SampleFault> damaged;
  };

  struct Announced {
    Order order;
    Staging* staging = nullptr;
    bool loaded = false;
    Contents contents;
    std::exception_ptr failure;
  };

  void place(Order order);
  std::vector<SampleFault> deliver(Order order, const Use& use);
  void load_ahead(const std::stop_token& stop);
  Contents load(Staging& staging, Order order);
  Announced take_first(std::unique_lock<std::mutex>& lock);
  void hand_over(Staging& staging, const BatchSize& size, std::chrono::steady_clock::time_point asked, const Use& use);

  std::shared_ptr<const Recipe> recipe_;
  Collector* collector_ = nullptr;
  std::uint64_t seed_;
  Timeline timeline_;
  std::vector<std::unique_ptr<Staging>> stagings_;  ///< The first is for loading on the spot.
  std::chrono::nanoseconds time_waiting_{};
  ThreadPool pool_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::vector<Announced> announced_;
  std::vector<Staging*> idle_;  ///< Longest idle first.
  std::jthread loader_;
};

}  // namespace troupe::detail
