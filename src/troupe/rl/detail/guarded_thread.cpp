#include "troupe/rl/detail/guarded_thread.hpp"

#include <fmt/format.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <utility>

namespace troupe::detail {

using namespace std::chrono_literals;

struct GuardedThread::Shared {
  enum class State : std::uint8_t { idle, working, dismissed };

  std::atomic<State> state = State::idle;
  std::atomic<std::int64_t> index = 0;
  std::int64_t count = 0;
  std::function<void(std::int64_t)> job;
  std::optional<Failure> failure;
  std::mutex mutex;
  std::condition_variable changed;

  /// Unless it is no longer `from`.
  void move(State from, State to) {
    {
      const std::scoped_lock lock(mutex);
      state.compare_exchange_strong(from, to);
    }
    changed.notify_all();
  }

  /// Most calls take microseconds, and waking a thread takes longer. So it first looks again and again.
  bool await_change(State from, std::chrono::milliseconds longest) {
    for (const auto until = std::chrono::steady_clock::now() + 100us; std::chrono::steady_clock::now() < until;) {
      for (int looks = 0; looks < 2000; ++looks) {
        if (state != from) return true;
      }
      std::this_thread::yield();
    }
    std::unique_lock lock(mutex);
    return changed.wait_for(lock, longest, [&] { return state != from; });
  }

  void serve() {
    while (state != State::dismissed) {
      if (!await_change(State::idle, 1h) || state != State::working) continue;
      try {
        for (std::int64_t i = 0; i < count && state == State::working; ++i) {
          index.store(i, std::memory_order_relaxed);
          job(i);
        }
      } catch (const std::exception& error) {
        failure = {index, fmt::format("failed: {}", error.what())};
      } catch (...) {
        failure = {index, "threw something that is no std::exception"};
      }
      job = {};
      move(State::working, State::idle);
    }
  }
};

GuardedThread::GuardedThread(std::chrono::milliseconds timeout, std::function<void()> progress)
    : timeout_(timeout), progress_(std::move(progress)) {}

GuardedThread::~GuardedThread() {
  if (!shared_) return;
  shared_->move(Shared::State::idle, Shared::State::dismissed);
  thread_.join();
}

std::optional<GuardedThread::Failure> GuardedThread::for_each(std::int64_t count,
                                                              std::function<void(std::int64_t)> job) {
  if (!shared_) {
    shared_ = std::make_shared<Shared>();
    thread_ = std::thread(&Shared::serve, shared_);
  }
  shared_->count = count;
  shared_->job = std::move(job);
  shared_->index = 0;
  shared_->move(Shared::State::idle, Shared::State::working);

  // Counted in waits and not by the clock, so that a process that was suspended blames nobody.
  constexpr auto look_period = 50ms;
  std::int64_t seen = 0;
  for (auto waited = 0ms; !shared_->await_change(Shared::State::working, look_period); progress_()) {
    const std::int64_t index = shared_->index;
    waited = std::exchange(seen, index) == index ? waited + look_period : 0ms;
    if (waited < timeout_) continue;
    shared_->state = Shared::State::dismissed;
    shared_->changed.notify_all();
    shared_.reset();
    thread_.detach();
    return Failure{index, fmt::format("has not returned within rl.timeout, which is {:g} s",
                                      std::chrono::duration<double>(timeout_).count())};
  }
  return std::exchange(shared_->failure, {});
}

}  // namespace troupe::detail
