#include "run/early_stopping.hpp"

#include <fmt/format.h>

namespace troupe::run {

EarlyStopping::EarlyStopping(Job::Stopping rule, Outline::Metric metric, std::span<const StoppingState> saved,
                             std::span<const Evaluation> logged)
    : rule_(std::move(rule)), metric_(std::move(metric)) {
  for (const StoppingState& stopping_state : saved) {
    if (stopping_state.metric == rule_->metric && stopping_state.min_delta == rule_->min_delta)
      history_[stopping_state.step] = stopping_state;
  }
  for (const Evaluation& evaluation : logged) {
    if (evaluation.scores.contains(metric_.name) && !history_.contains(evaluation.step)) count(evaluation);
  }
}

void EarlyStopping::count(const Evaluation& evaluation) {
  if (!rule_) return;
  StoppingState next = stopping_state(evaluation.step - 1).value_or(StoppingState{rule_->metric, rule_->min_delta});
  next.step = evaluation.step;
  std::optional<double> bar = next.mark;
  if (bar) *bar += metric_.higher_is_better ? rule_->min_delta : -rule_->min_delta;
  const bool improved = beats(evaluation.scores, bar, metric_);
  if (improved) next.mark = evaluation.scores.at(metric_.name);
  next.stale = improved ? 0 : next.stale + 1;
  history_[next.step] = next;
}

std::optional<StoppingState> EarlyStopping::stopping_state(Step step) const {
  const auto later = history_.upper_bound(step);
  if (later == history_.begin()) return std::nullopt;
  return std::prev(later)->second;
}

bool EarlyStopping::ends_at(Step step) const {
  const auto found = history_.find(step);
  return rule_ && found != history_.end() && found->second.stale >= rule_->patience;
}

std::string EarlyStopping::reason(Step step) const {
  const StoppingState& last = history_.at(step);
  return fmt::format("{} has not improved{} in {} evaluation{}", last.metric,
                     last.min_delta > 0 ? fmt::format(" by more than {:g}", last.min_delta) : "", last.stale,
                     last.stale == 1 ? "" : "s");
}

}  // namespace troupe::run
