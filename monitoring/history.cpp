#include "monitoring/history.hpp"

#include <algorithm>
#include <cmath>

#include "troupe/core/detail/match.hpp"

namespace troupe::monitoring {
namespace {

constexpr std::size_t max_marks = 400;
constexpr std::size_t max_figures = 32;
constexpr std::size_t max_mark_text = 400;

/// Each lost worker has a cause of its own, but a thousand who join together are one event.
bool continues(const Mark& earlier, const Mark& later) {
  const bool comes_in_crowds = later.kind == "joined" || later.kind == "left" || later.kind == "skipped";
  return comes_in_crowds && earlier.kind == later.kind && later.time - earlier.time < 5;
}

}  // namespace

void add_mark(std::deque<Mark>& marks, Mark mark) {
  if (!marks.empty() && continues(marks.back(), mark)) {
    ++marks.back().more;
    marks.back().workers = mark.workers;
    return;
  }
  if (mark.text.size() > max_mark_text) mark.text = mark.text.substr(0, max_mark_text) + "...";
  marks.push_back(std::move(mark));
  if (marks.size() > max_marks) marks.pop_front();
}

void History::Point::absorb(const Point& later) {
  step = later.step;
  time = later.time;
  learning_rate = later.learning_rate;
  workers = later.workers;
  steps += later.steps;
  samples += later.samples;
  finite += later.finite;
  loss_sum += later.loss_sum;
  norm_sum += later.norm_sum;
  least_loss = std::min(least_loss, later.least_loss);
  most_loss = std::max(most_loss, later.most_loss);
  figures.resize(std::max(figures.size(), later.figures.size()));
  for (std::size_t i = 0; i < later.figures.size(); ++i) {
    figures[i].sum += later.figures[i].sum;
    figures[i].count += later.figures[i].count;
  }
}

void History::add(const LogEntry& entry) {
  std::visit(detail::Match{[&](const LogEntry::Stepped& stepped) { add_step(entry, stepped); },
                           [&](const Scores& scores) { add_evaluation({entry.step, scores}); },
                           [&](const LogEntry::Members& members) { add_members(entry, members); }},
             entry.event);
  if (!entry.replies.empty()) replies_[entry.step] = entry.replies;
  if (replies_.size() > max_replies) replies_.erase(replies_.begin());
}

void History::add_step(const LogEntry& entry, const LogEntry::Stepped& stepped) {
  const StepResult& result = stepped.result;
  Point point{entry.step, entry.time, result.learning_rate, stepped.workers, 1, stepped.samples};
  if (result.skipped) {
    add_mark(marks_, {"skipped", entry.step, entry.time, "the step was skipped: its gradient is not finite"});
  } else if (std::isfinite(result.loss + result.gradient_norm)) {
    point.finite = 1;
    point.loss_sum = point.least_loss = point.most_loss = result.loss;
    point.norm_sum = result.gradient_norm;
  }
  for (const auto& [name, value] : stepped.figures) {
    const std::size_t number = std::ranges::find(figure_names_, name) - figure_names_.begin();
    if (number == max_figures || !std::isfinite(value)) continue;
    if (number == figure_names_.size()) figure_names_.push_back(name);
    point.figures.resize(figure_names_.size());
    point.figures[number] = {value, 1};
  }

  if (!points_.empty() && points_.back().steps < steps_a_point_) return points_.back().absorb(point);
  if (points_.size() == max_points) {
    for (std::size_t i = 0; i < max_points / 2; ++i) {
      points_[i] = points_[2 * i];
      points_[i].absorb(points_[(2 * i) + 1]);
    }
    points_.resize(max_points / 2);
    steps_a_point_ *= 2;
  }
  points_.push_back(point);
}

void History::add_members(const LogEntry& entry, const LogEntry::Members& members) {
  if (members.started && (starts_.empty() || starts_.back().time != *members.started)) {
    const char* const text = points_.empty() && marks_.empty() ? "the job started" : "the job was started again";
    add_mark(starts_, {"started", entry.step, *members.started, text});
    taken_slots_.clear();
  }
  if (members.slot && !taken_slots_.insert(*members.slot).second) ++restarts_[*members.slot];
  add_mark(marks_, {members.change, entry.step, entry.time, members.reason, members.workers});
}

void History::add_evaluation(Evaluation evaluation) {
  const bool last_was_only_the_latest = evaluated_ > 0 && (evaluated_ - 1) % evaluation_stride_ != 0;
  if (last_was_only_the_latest) evaluations_.pop_back();
  if (evaluations_.size() == max_evaluations) {
    for (std::size_t i = 1; i < max_evaluations / 2; ++i) evaluations_[i] = std::move(evaluations_[2 * i]);
    evaluations_.resize(max_evaluations / 2);
    evaluation_stride_ *= 2;
  }
  evaluations_.push_back(std::move(evaluation));
  ++evaluated_;
}

}  // namespace troupe::monitoring
