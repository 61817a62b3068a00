#include "run/schedule.hpp"

#include <algorithm>

namespace troupe::run {
namespace {

constexpr std::int64_t max_portions = 256;

std::int64_t steps_between_saves(const Job& job) {
  const auto* const steps = std::get_if<std::int64_t>(&job.checkpoint.every);
  return steps != nullptr ? *steps : 0;
}

std::int64_t divided_up(std::int64_t count, std::int64_t divisor) { return (count + divisor - 1) / divisor; }

/// An epoch, or as large a part of one as gives the run enough evaluations.
std::int64_t steps_between_evaluations(const Job& job, const Timeline& timeline) {
  if (job.eval.every) return *job.eval.every;
  const std::int64_t steps = timeline.last_step().number;
  const std::int64_t longest = divided_up(steps, job.eval.at_least);
  const std::int64_t span = std::min(timeline.steps_per_epoch(), steps);
  return divided_up(span, divided_up(span, longest));
}

}  // namespace

RunSchedule::RunSchedule(const Job& job, const Outline& outline)
    : timeline_(job, outline.train_samples),
      valid_samples_(outline.valid_samples),
      micro_batch_(job.train.micro_batch.value()),
      evaluate_every_(valid_samples_ > 0 ? steps_between_evaluations(job, timeline_) : 0),
      evaluation_cycle_(job.eval.every.value_or(timeline_.steps_per_epoch())),
      save_every_(steps_between_saves(job)) {}

bool RunSchedule::evaluates_at(Step step) const {
  return evaluate_every_ > 0 && step.number > 0 && next_evaluation(step - 1) == step;
}

bool RunSchedule::saves_at(Step step) const { return step.number > 0 && next_multiple(step - 1, save_every_) == step; }

Step RunSchedule::next_evaluation(Step after) const {
  if (evaluate_every_ == 0) return last_step();
  const std::int64_t within = after.number % evaluation_cycle_;
  return std::min(after + (evaluate_every_ - (within % evaluate_every_)), next_multiple(after, evaluation_cycle_));
}

Step RunSchedule::next_pause(Step after) const {
  return std::min(next_evaluation(after), next_multiple(after, save_every_));
}

std::int64_t RunSchedule::portions() const { return std::min(valid_micro_batches(), max_portions); }

std::vector<Range> RunSchedule::micro_batches_of(std::int64_t portion) const {
  const Range numbers = even_part(valid_micro_batches(), portions(), portion);
  std::vector<Range> samples;
  for (std::int64_t number = numbers.begin; number < numbers.end; ++number) {
    samples.push_back({number * micro_batch_, std::min((number + 1) * micro_batch_, valid_samples_)});
  }
  return samples;
}

std::int64_t RunSchedule::micro_batches_in(Range range) const {
  const auto before = [&](std::int64_t portion) {
    return even_part(valid_micro_batches(), portions(), std::min(portion, portions())).begin;
  };
  return before(range.end) - before(range.begin);
}

std::int64_t RunSchedule::valid_micro_batches() const { return divided_up(valid_samples_, micro_batch_); }

Step RunSchedule::next_multiple(Step after, std::int64_t period) const {
  return period == 0 ? last_step() : std::min(last_step(), Step{((after.number / period) + 1) * period});
}

Range even_part(std::int64_t count, std::int64_t parts, std::int64_t index) {
  const auto start_of = [&](std::int64_t part) { return (part * (count / parts)) + std::min(part, count % parts); };
  return {start_of(index), start_of(index + 1)};
}

}  // namespace troupe::run
