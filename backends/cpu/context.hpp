#pragma once

#include <cstdint>
#include <functional>

namespace troupe::cpu {

/// The threads that a back end's kernels run on.
class Context {
 public:
  explicit Context(int threads) : threads_(threads) {}

  int threads() const { return threads_; }

  /// Has oneDNN, when it is called from this thread, plan for and use these threads.
  void claim_threads() const;

  /// Calls `body(begin, end)` on even shares of [0, count), in parallel as far as `cost`, the elements that one item
  /// touches, makes that pay. A result must not depend on where the shares end.
  template <class Body>
  void parallel(std::int64_t count, std::int64_t cost, const Body& body) const {
    share_out(count, cost, std::cref(body));
  }

  /// The number of the share that the calling thread works on, below `threads()`.
  static int share();

 private:
  void share_out(std::int64_t count, std::int64_t cost,
                 const std::function<void(std::int64_t, std::int64_t)>& body) const;

  int threads_;
};

constexpr std::int64_t divide_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

}  // namespace troupe::cpu
