#include "actors/worker/share_of_steps.hpp"

#include <algorithm>

#include "actors/assignment.hpp"

namespace troupe::actors {
namespace {

constexpr int prefetch_depth = 4;

}  // namespace

ShareOfSteps::ShareOfSteps(const Timeline& timeline, Address<Reduce> aggregator, Options options)
    : timeline_(timeline), aggregator_(std::move(aggregator)), options_(std::move(options)) {
  reassign(assign_evenly(timeline.micro_batches(Step{1}), options_.size), options_.start);
}

void ShareOfSteps::reassign(Assignment assignment, Step done) {
  at_end_of_epoch_ =
      std::make_shared<Assignment>(shrink(assignment, timeline_.micro_batches(Step{timeline_.steps_per_epoch()})));
  usual_ = std::make_shared<Assignment>(std::move(assignment));
  hinting_ = done + 1;
  hinted_ = hints_ahead_ = 0;
}

std::optional<std::int64_t> ShareOfSteps::next(Step step) const {
  const Range run = run_of(step);
  return run.size() > 0 ? std::optional(run.begin + done_) : std::nullopt;
}

bool ShareOfSteps::compute_next(Replica& replica, Step step, Step last_assigned) {
  prefetch(replica, last_assigned);

  const Range run = run_of(step);
  if (run.size() == 0) {
    const Fence cleared = replica.clear(0);
    for (int bucket = 0; bucket < std::ssize(replica.buckets()); ++bucket) reduce(replica, step, bucket, cleared);
    return true;
  }

  if (options_.exact && done_ == 0) folds_ = collective::plan_folds(run, timeline_.micro_batches(step));
  const bool last = done_ + 1 == run.size();
  Replica::BucketListener listener;
  if (last && options_.size > 1) {
    listener = [&](int bucket, Fence complete) { reduce(replica, step, bucket, complete); };
  }
  replica.accumulate({step, run.begin + done_},
                     {.buffer = options_.exact ? folds_[done_].buffer : 0, .add = !options_.exact && done_ > 0},
                     listener);
  if (options_.exact && !listener) {  // With a listener, the aggregator makes the last merges.
    for (const auto& [into, from] : folds_[done_].merges) replica.add(into, from);
  }
  --hints_ahead_;
  done_ = last ? 0 : done_ + 1;
  return last;
}

std::optional<std::int64_t> ShareOfSteps::find_culprit(Replica& replica, Step step) const {
  const Range run = run_of(step);
  for (std::int64_t index = run.begin; index < run.end; ++index) {
    replica.accumulate({step, index}, {}, {});
    replica.measure(step);
    if (replica.result(step).skipped) return index;
  }
  return std::nullopt;
}

const std::shared_ptr<const Assignment>& ShareOfSteps::assignment_of(Step step) const {
  return step.number % timeline_.steps_per_epoch() == 0 ? at_end_of_epoch_ : usual_;
}

void ShareOfSteps::prefetch(Replica& replica, Step last_assigned) {
  // Bounded in steps too, for a worker that is assigned nothing.
  for (int steps = 0; steps <= prefetch_depth && hinting_ <= last_assigned; ++steps, ++hinting_, hinted_ = 0) {
    for (const Range run = run_of(hinting_); hinted_ < run.size(); ++hinted_, ++hints_ahead_) {
      if (hints_ahead_ > prefetch_depth) return;
      replica.prefetch({hinting_, run.begin + hinted_});
    }
  }
}

void ShareOfSteps::reduce(Replica& replica, Step step, int bucket, Fence complete) const {
  Reduce order{.generation = options_.generation,
               .step = step,
               .bucket = bucket,
               .complete = complete,
               .tree = options_.exact ? assignment_of(step) : nullptr,
               .last = bucket + 1 == std::ssize(replica.buckets())};
  const Range range = replica.buckets()[bucket];
  for (int buffer = 0; buffer < buffers_needed(timeline_, options_.exact); ++buffer) {
    order.buffers.push_back(replica.buffer(buffer).subspan(range.begin, range.size()));
  }
  const auto within = [&](std::int64_t place) { return std::clamp(place, range.begin, range.end) - range.begin; };
  if (options_.rounds) order.roundable = within(replica.trained_size());
  if (options_.scatter) {
    for (const Range slice : *options_.scatter) order.parts.push_back({within(slice.begin), within(slice.end)});
  }
  aggregator_.send(std::move(order));
}

int buffers_needed(const Timeline& timeline, bool exact) {
  return exact ? collective::buffers_for_folding(timeline.micro_batches(Step{1})) : 1;
}

}  // namespace troupe::actors
