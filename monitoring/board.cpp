#include "monitoring/board.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace troupe::monitoring {
namespace {

/// The seconds after which a recent figure has lost all but 1/e of its weight.
constexpr double recent_span = 5;

double never_negative(Duration time) { return to_seconds(std::max(time, Duration())); }

}  // namespace

void Board::began_at(Step step, bool recovered) {
  status.step = step;
  recoveries += recovered ? 1 : 0;
}

void Board::stepped(const StepRecord& record, std::int64_t samples_in_it) {
  const double seconds = never_negative(record.duration);
  ++steps;
  samples += samples_in_it;
  skipped += record.result.skipped ? 1 : 0;
  step_seconds += seconds;
  ++steps_within[std::ranges::lower_bound(step_bounds, seconds) - step_bounds.begin()];
  status.step = record.step;
  latest = record;
}

void Board::evaluated(const Scores& all, const Outline& outline) {
  scores.clear();
  for (const Outline::Metric& metric : outline.metrics) {
    if (const auto score = all.find(metric.name); score != all.end()) scores.emplace_back(*score);
  }
}

void Board::checkpointed(Step newest, double time) {
  ++checkpoints;
  saved = newest;
  saved_at = time;
}

void Board::joined(const Status::Worker& newcomer) {
  SlotFigures& worker = figures({newcomer.slot});
  worker.last_seen = newcomer;
  ++worker.joins;
  worker.recent_seconds = {};
  worker.recent_micro_batches = worker.recent_micro_batch_seconds = 0;
}

void Board::assigned(const std::vector<std::pair<Slot, std::int64_t>>& shares) {
  for (SlotFigures& worker : slots) worker.share = 0;
  for (const auto& [slot, count] : shares) figures(slot).share = count;
}

void Board::lagged(Slot slot, Duration lag) { figures(slot).lag_seconds += never_negative(lag); }

void Board::spent(Slot slot, const Account& account, std::optional<Vitals> vitals) {
  SlotFigures& worker = figures(slot);
  const auto& [data, compute, reduce, wait, vote] = account.spent;
  const Phases seconds{never_negative(data), never_negative(compute), never_negative(reduce), never_negative(wait)};
  const double kept = std::exp(-std::reduce(seconds.begin(), seconds.end()) / recent_span);
  for (std::size_t phase = 0; phase < seconds.size(); ++phase) {
    worker.seconds[phase] += seconds[phase];
    worker.recent_seconds[phase] = (kept * worker.recent_seconds[phase]) + seconds[phase];
  }
  if (account.micro_batches > 0) {  // One who is too slow to be assigned any keeps its last pace.
    worker.recent_micro_batches = (kept * worker.recent_micro_batches) + static_cast<double>(account.micro_batches);
    worker.recent_micro_batch_seconds =
        (kept * worker.recent_micro_batch_seconds) + never_negative(account.micro_batch_time);
  }
  worker.vote_seconds += never_negative(vote);
  worker.reduced_bytes += static_cast<double>(account.reduced_bytes);
  if (vitals) worker.vitals = std::move(*vitals);
}

std::vector<std::pair<std::string, double>> Board::step_figures() const {
  std::vector<std::pair<std::string, double>> known;
  for (std::size_t i = 0; latest && i < std::min(figure_names.size(), latest->result.figures.size()); ++i) {
    if (std::isfinite(latest->result.figures[i])) known.emplace_back(figure_names[i], latest->result.figures[i]);
  }
  return known;
}

const SlotFigures& Board::of(int slot) const {
  static const SlotFigures blank;
  return slot < std::ssize(slots) ? slots[slot] : blank;
}

SlotFigures& Board::figures(Slot slot) {
  if (slot.number >= std::ssize(slots)) slots.resize(slot.number + 1);
  return slots[slot.number];
}

}  // namespace troupe::monitoring
