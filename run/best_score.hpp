#pragma once

#include <map>
#include <span>

#include "run/checkpoints.hpp"

namespace troupe::run {

/// The best evaluation of a run, over all its starts: by the metric of `checkpoint.best`, or else by the main one.
class BestScore {
 public:
  struct Entry {
    Step step;
    double score = 0;
  };

  BestScore() = default;

  /// A checkpoint may remember an evaluation that the log has lost to rotation.
  BestScore(Outline::Metric metric, const Checkpoints::Inventory& saved, std::span<const Evaluation> logged);

  void count(const Evaluation& evaluation);

  /// Forgets the evaluations after this step.
  void rewind(Step step) { records_.erase(records_.upper_bound(step), records_.end()); }

  const std::string& metric() const { return metric_.name; }

  /// Of equals, the first. Nothing before the first finite score.
  std::optional<Entry> best() const;

 private:
  Outline::Metric metric_{"loss"};
  std::map<Step, double> records_;  ///< Each beats the one before.
};

}  // namespace troupe::run
