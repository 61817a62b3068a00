#pragma once

// A training loop belongs to Python's main thread, and the worker's actors never take the GIL. So they hand their calls
// to that thread, which serves them between two micro-batches.

#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <variant>

#include "troupe/train/replica.hpp"

namespace troupe::python {

/// One turn of the user's loop.
struct Pass {
  bool training = false;
  std::int64_t step = 0;  ///< 0 in evaluation.
  std::int64_t epoch = 0;
  std::int64_t place = 0;  ///< Of the first sample, in its step's batch or in the validation set.
  std::vector<std::int64_t> indices;
  Replica::Destination destination;
  Replica::BucketListener listener;
  std::chrono::nanoseconds waited{};       ///< For its samples.
  std::promise<std::vector<double>> sums;  ///< Of an evaluation: its count, its loss, and each other metric.
};

class MainThread {
 public:
  /// Has the main thread do this, with the GIL, and throws on what it throws.
  void call(std::function<void()> work);

  /// The same without waiting. What it throws is lost.
  void post(std::function<void()> work) { push(std::packaged_task<void()>(std::move(work))); }

  /// Has the loop take a turn.
  std::vector<double> run(const std::shared_ptr<Pass>& pass);

  /// For the main thread, which holds the GIL: serves calls until the loop is to take a turn. Null once it is closed.
  std::shared_ptr<Pass> next_pass();

  /// Nobody may call any more.
  void close() { push(nullptr); }

 private:
  using Order = std::variant<std::shared_ptr<Pass>, std::packaged_task<void()>>;

  void push(Order order);
  Order pop();

  std::mutex mutex_;
  std::condition_variable has_order_;
  std::deque<Order> orders_;
};

}  // namespace troupe::python
