#pragma once

#include <map>

#include "run/checkpoints.hpp"

namespace troupe::run {

/// When a run ends for want of progress. That follows from the scores of its evaluations alone, so a step that is
/// replayed or a coordinator that is restarted changes nothing. Without `eval.stop_on` it never ends a run.
class EarlyStopping {
 public:
  EarlyStopping() = default;

  /// Takes up what the checkpoints say, if they were counted by the same rule, and counts the log's other evaluations.
  EarlyStopping(Job::Stopping rule, Outline::Metric metric, std::span<const StoppingState> saved,
                std::span<const Evaluation> logged);

  void count(const Evaluation& evaluation);

  /// Forgets the evaluations after this step.
  void rewind(Step step) { history_.erase(history_.upper_bound(step), history_.end()); }

  /// As of the last evaluation up to this step, if there has been one.
  std::optional<StoppingState> stopping_state(Step step) const;

  /// Whether the evaluation of this very step has used up the patience.
  bool ends_at(Step step) const;

  /// As in "loss has not improved in 3 evaluations".
  std::string reason(Step step) const;

 private:
  std::optional<Job::Stopping> rule_;
  Outline::Metric metric_;
  std::map<Step, StoppingState> history_;
};

}  // namespace troupe::run
