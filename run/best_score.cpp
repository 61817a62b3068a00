#include "run/best_score.hpp"

namespace troupe::run {

BestScore::BestScore(Outline::Metric metric, const Checkpoints::Inventory& saved, std::span<const Evaluation> logged)
    : metric_(std::move(metric)) {
  std::map<Step, double> scores;
  if (saved.best_score) scores[saved.best] = *saved.best_score;
  for (const auto& [step, all] : logged) {
    if (all.contains(metric_.name)) scores[step] = all.at(metric_.name);
  }
  for (const auto& [step, score] : scores) count({step, {{metric_.name, score}}});
}

void BestScore::count(const Evaluation& evaluation) {
  rewind(evaluation.step - 1);
  const auto before = best();
  if (beats(evaluation.scores, before ? std::optional(before->score) : std::nullopt, metric_)) {
    records_[evaluation.step] = evaluation.scores.at(metric_.name);
  }
}

std::optional<BestScore::Entry> BestScore::best() const {
  if (records_.empty()) return std::nullopt;
  return Entry{records_.rbegin()->first, records_.rbegin()->second};
}

}  // namespace troupe::run
