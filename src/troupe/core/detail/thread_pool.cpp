#include "troupe/core/detail/thread_pool.hpp"

#include <algorithm>
#include <utility>

namespace troupe::detail {

ThreadPool::ThreadPool(int size) {
  threads_.reserve(std::max(size - 1, 0));
  for (int i = 1; i < size; ++i) threads_.emplace_back([this](const std::stop_token& stop) { serve(stop); });
}

void ThreadPool::for_each(std::int64_t count, const std::function<void(std::int64_t)>& turn) {
  if (threads_.empty()) {
    for (std::int64_t i = 0; i < count; ++i) turn(i);
    return;
  }
  const std::scoped_lock calling(calling_);
  std::unique_lock lock(mutex_);
  turn_ = &turn;
  count_ = failed_turn_ = count;
  next_ = 0;
  lock.unlock();
  begun_.notify_all();
  work();
  lock.lock();
  ended_.wait(lock, [&] { return working_ == 0; });
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (begun_.wait(lock, stop, [&] { return next_ < count_; })) {
    ++working_;
    lock.unlock();
    work();
    lock.lock();
    if (--working_ == 0) ended_.notify_one();
  }
}

void ThreadPool::work() {
  // Runs short enough that all finish together, and long enough that cheap turns do not fight over the counter.
  const std::int64_t run = 1 + (count_ / (64 * (std::ssize(threads_) + 1)));
  for (std::int64_t i = next_.fetch_add(run); i < count_; i = next_.fetch_add(run)) {
    try {
      for (const std::int64_t end = std::min(i + run, count_); i < end; ++i) (*turn_)(i);
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      next_ = count_;
      if (i > failed_turn_) return;
      failed_turn_ = i;
      failure_ = std::current_exception();
    }
  }
}

}  // namespace troupe::detail
