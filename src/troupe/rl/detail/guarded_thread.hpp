#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>

namespace troupe::detail {

/// Runs users' code, which may throw or never return, on a thread of its own. The caller waits for it, but stays free
/// to give up on it and save the job.
class GuardedThread {
 public:
  struct Failure {
    std::int64_t index = 0;
    std::string what;  ///< As in "threw: no licence".
  };

  /// `progress` is called while it waits.
  GuardedThread(std::chrono::milliseconds timeout, std::function<void()> progress);
  GuardedThread(const GuardedThread&) = delete;
  GuardedThread& operator=(const GuardedThread&) = delete;
  ~GuardedThread();

  /// Calls `job` with each number up to `count`, until one call fails. A call that outlasts the timeout is left
  /// running, so `job` must own all that it touches.
  std::optional<Failure> for_each(std::int64_t count, std::function<void(std::int64_t)> job);

 private:
  struct Shared;

  std::chrono::milliseconds timeout_;
  std::function<void()> progress_;
  std::shared_ptr<Shared> shared_;
  std::thread thread_;
};

}  // namespace troupe::detail
