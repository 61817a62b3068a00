#include "actors/worker/share_of_steps.hpp"

#include <algorithm>

#include "troupe/core/error.hpp"

namespace troupe::actors {
namespace {

constexpr int prefetch_depth = 4;

}  // namespace

ShareOfSteps::ShareOfSteps(const Timeline& timeline, Address<Reduce> aggregator, const Options& options)
    : timeline_(timeline), aggregator_(std::move(aggregator)), options_(options), hinting_(options.start + 1) {}

void ShareOfSteps::add(const Assign& assign) {
  Assigned& assigned = assigned_.emplace_back(assign.last);
  for (const Deal& deal : assign.deals) assigned.deals.push_back(std::make_shared<const Deal>(deal));
}

bool ShareOfSteps::compute_next(Replica& replica, Step step) {
  while (assigned_.front().last < step - Replica::steps_in_flight) assigned_.pop_front();
  prefetch(replica);

  const Range run = run_of(step);
  if (run.size() == 0) {
    const Fence cleared = replica.clear(0);
    for (int bucket = 0; bucket < std::ssize(replica.buckets()); ++bucket) reduce(replica, step, bucket, cleared);
    return true;
  }

  if (options_.exact && done_ == 0) folds_ = collective::plan_folds(run, timeline_.micro_batches(step));
  const bool last = done_ + 1 == run.size();
  Replica::BucketListener listener;
  if (last && !options_.alone) listener = [&](int bucket, Fence complete) { reduce(replica, step, bucket, complete); };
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

const std::shared_ptr<const Deal>& ShareOfSteps::deal_of(Step step) const {
  const auto assigned = std::ranges::lower_bound(assigned_, step, {}, &Assigned::last);
  detail::ensure(assigned != assigned_.end(), "a step is assigned before it runs");
  const auto deal = std::ranges::find(assigned->deals, timeline_.micro_batches(step),
                                      [](const auto& candidate) { return candidate->runs.back().end; });
  detail::ensure(deal != assigned->deals.end(), "there is a deal for every size of step");
  return *deal;
}

void ShareOfSteps::prefetch(Replica& replica) {
  // Bounded in steps too, for a worker that is dealt nothing.
  for (int steps = 0; steps <= prefetch_depth && covers(hinting_); ++steps, ++hinting_, hinted_ = 0) {
    for (const Range run = run_of(hinting_); hinted_ < run.size(); ++hinted_, ++hints_ahead_) {
      if (hints_ahead_ > prefetch_depth) return;
      replica.prefetch({hinting_, run.begin + hinted_});
    }
  }
}

void ShareOfSteps::reduce(Replica& replica, Step step, int bucket, Fence complete) const {
  Reduce order{.generation = options_.generation,
               .complete = complete,
               .tree = options_.exact ? deal_of(step) : nullptr,
               .last = bucket + 1 == std::ssize(replica.buckets())};
  const Range range = replica.buckets()[bucket];
  for (int buffer = 0; buffer < buffers_needed(timeline_, options_.exact); ++buffer) {
    order.slices.push_back(replica.buffer(buffer).subspan(range.begin, range.size()));
  }
  aggregator_.send(std::move(order));
}

int buffers_needed(const Timeline& timeline, bool exact) {
  return exact ? collective::buffers_for_folding(timeline.micro_batches(Step{1})) : 1;
}

}  // namespace troupe::actors
