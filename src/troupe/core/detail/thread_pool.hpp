#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace troupe::detail {

/// StoppingState threads that share out the turns of a loop.
class ThreadPool {
 public:
  /// `size` counts the thread that calls `for_each`.
  explicit ThreadPool(int size);

  /// Calls `turn` with each number in [0, count), in any order. If turns throw, it throws what the lowest of them did,
  /// and may leave out higher ones. Callers on several threads take turns.
  void for_each(std::int64_t count, const std::function<void(std::int64_t)>& turn);

 private:
  void serve(const std::stop_token& stop);
  void work();

  std::mutex calling_;
  std::mutex mutex_;
  std::condition_variable_any begun_;
  std::condition_variable ended_;
  const std::function<void(std::int64_t)>* turn_ = nullptr;
  std::int64_t count_ = 0;
  std::atomic<std::int64_t> next_ = 0;
  int working_ = 0;
  std::int64_t failed_turn_ = 0;
  std::exception_ptr failure_;
  std::vector<std::jthread> threads_;
};

}  // namespace troupe::detail
