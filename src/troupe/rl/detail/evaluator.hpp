#pragma once

#include "troupe/rl/detail/policy.hpp"
#include "troupe/train/detail/compiled_function.hpp"

namespace troupe::detail {

/// Plays numbered episodes without exploration, in environments of its own. Their seeds follow from their numbers
/// alone, and are none of training's.
class Evaluator {
 public:
  /// It plays up to `at_once` side by side. All must outlive it.
  Evaluator(const Policy& policy, const Inference& weights, GuardedThread& thread, std::int64_t at_once);

  /// `watch` is called before the first step and after each.
  Tally play(Range numbers, const std::function<void(Episodes&)>& watch);

 private:
  const Policy& policy_;
  GuardedThread& thread_;
  std::int64_t at_once_;
  CompiledFunction act_;
};

}  // namespace troupe::detail
