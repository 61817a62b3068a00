#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>
#include <variant>

#include "troupe/data/detail/crew.hpp"
#include "troupe/graph/detail/backend.hpp"
#include "troupe/train/detail/layout.hpp"

namespace troupe::detail {

/// Brings micro-batches to a device in the form of the slot `batch`. Those that were announced are loaded ahead by a
/// thread of its own, and any other on the spot.
class Feeder {
 public:
  /// How many micro-batches it holds at once.
  static constexpr int stagings = 4;

  /// The back end must outlive the feeder. Up to `threads` make the samples of a micro-batch.
  Feeder(std::shared_ptr<const Recipe> recipe, const Job& job, Backend& backend, int threads);

  void announce(MicroBatch micro_batch) { place(micro_batch); }

  /// Calls `use` with the micro-batch's place on the device, which is valid for the work that `use` queues.
  /// Announcements that came before this micro-batch's are dropped.
  void feed(MicroBatch micro_batch, const std::function<void(void*)>& use) { deliver(micro_batch, use); }

  /// The same for samples of the validation set. If they are costly, those that follow are loaded ahead.
  void feed_validation(Range samples, const std::function<void(void*)>& use);

  std::chrono::nanoseconds time_waiting() const { return time_waiting_; }

 private:
  /// A range is of the validation set.
  using Order = std::variant<MicroBatch, Range>;

  struct Announced {
    Order order;
    Staging* staging = nullptr;
    bool loaded = false;
    std::exception_ptr failure;
  };

  void place(Order order);
  void deliver(Order order, const std::function<void(void*)>& use);
  void load_ahead(const std::stop_token& stop);
  void load(Staging& staging, Order order);
  Announced take_first(std::unique_lock<std::mutex>& lock);
  void hand_over(Staging& staging, std::chrono::steady_clock::time_point asked, const std::function<void(void*)>& use);

  std::shared_ptr<const Recipe> recipe_;
  std::uint64_t seed_;
  Timeline timeline_;
  std::vector<std::unique_ptr<Staging>> stagings_;  ///< The first is for loading on the spot.
  std::chrono::nanoseconds time_waiting_{};
  Crew crew_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::vector<Announced> announced_;
  std::vector<Staging*> idle_;  ///< Longest idle first.
  std::jthread loader_;
};

}  // namespace troupe::detail
