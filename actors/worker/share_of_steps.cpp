#include "actors/worker/share_of_steps.hpp"

#include <algorithm>
#include <bit>

#include "collective/parts.hpp"

namespace troupe::actors {
namespace {

constexpr int prefetch_depth = 4;

ShardRoutes routes_of(const Form& form, const LocalState& state, const Job::Train& train, int buffers) {
  ShardRoutes routes{.owners = form.placement, .rounds_to_bf16 = train.reduce_precision == DType::bf16};
  routes.owners.emplace_back();
  routes.sums.resize(routes.owners.size());
  for (const Range shard : state.shards()) routes.largest = std::max(routes.largest, shard.size());
  for (const int shard : state.owned()) {
    const bool keeps_sums =
        train.sharding.strategy == Job::Strategy::fully_sharded && routes.owners[shard].first == form.rank;
    for (int k = 0; k < (keeps_sums ? buffers : 1); ++k)
      routes.sums[shard].push_back(state.ownership()->gradient(shard, k));
  }
  return routes;
}

}  // namespace

using collective::Communicator;

ShareOfSteps::ShareOfSteps(const Timeline& timeline, const Job::Train& train, const Form& form, LocalState& state,
                           CollectiveQueue& queue)
    : timeline_(timeline), train_(train), state_(state), queue_(queue), rank_(form.rank), alone_(is_alone(form)) {
  const int buffers = buffers_needed(timeline, train);
  if (train.sharding.has_owners()) routes_ = std::make_shared<ShardRoutes>(routes_of(form, state, train, buffers));
  // An abort may have left garbage in their padding, which no micro-batch overwrites.
  for (int k = 0; k < buffers && !in_rounds(); ++k) replica().clear(k);
  reassign(assign_evenly(timeline.micro_batches(Step{1}), form.size), form.version.step);
}

void ShareOfSteps::reassign(Assignment assignment, Step done) {
  at_end_of_epoch_ =
      std::make_shared<Assignment>(shrink(assignment, timeline_.micro_batches(Step{timeline_.steps_per_epoch()})));
  usual_ = std::make_shared<Assignment>(std::move(assignment));
  hinting_ = done + 1;
  hinted_ = hints_ahead_ = 0;
}

std::optional<std::int64_t> ShareOfSteps::next(Step step) const { return micro_batch(step, done_); }

std::optional<std::int64_t> ShareOfSteps::micro_batch(Step step, std::int64_t number) const {
  if (number >= run_of(step).size()) return std::nullopt;
  return in_rounds() ? round_of(*assignment_of(step), number).micro_batch_of(rank_) : run_of(step).begin + number;
}

bool ShareOfSteps::compute_next(Step step, Step last_assigned) {
  prefetch(last_assigned);

  const Range run = run_of(step);
  if (run.size() == 0) {
    const Fence cleared = replica().clear(0);
    for (int bucket = 0; bucket < std::ssize(replica().buckets()); ++bucket) reduce(step, bucket, cleared);
    return true;
  }

  if (train_.exact && done_ == 0) folds_ = collective::plan_folds(run, timeline_.micro_batches(step));
  const bool last = done_ + 1 == run.size();
  Replica::BucketListener listener;
  if (last && !alone_) listener = [&](int bucket, Fence complete) { reduce(step, bucket, complete); };
  replica().accumulate({step, run.begin + done_},
                       {.buffer = train_.exact ? folds_[done_].buffer : 0, .add = !train_.exact && done_ > 0},
                       listener);
  if (train_.exact && !listener) {  // With a listener, the aggregator makes the last merges.
    for (const auto& [into, from] : folds_[done_].merges) replica().add(into, from);
  }
  --hints_ahead_;
  done_ = last ? 0 : done_ + 1;
  return last;
}

bool ShareOfSteps::begin_round(Step step, Step last_assigned) {
  prefetch(last_assigned);
  const std::int64_t total = timeline_.micro_batches(step);
  if (train_.exact && done_ == 0) folds_ = collective::plan_folds({0, total}, total);
  round_ = round_of(*assignment_of(step), done_);
  const std::optional<std::int64_t> index = round_.micro_batch_of(rank_);
  state_.ownership()->begin_training(index ? std::optional(MicroBatch{step, *index}) : std::nullopt);
  hints_ahead_ -= index ? 1 : 0;
  done_ = round_.last ? 0 : done_ + 1;
  return round_.last;
}

void ShareOfSteps::exchange(Ownership::Pause pause, Step step) {
  for (Exchange& exchange : pause.exchanges) {
    Communicate order{.fence = std::exchange(pause.fence, {})};
    if (exchange.kind == Exchange::Kind::gather_weights) {
      order.queue = [routes = routes_, exchange = std::move(exchange)](Communicator& peers) {
        gather_weights(peers, *routes, exchange);
      };
    } else {
      order.gradient_bytes = exchange.data.size_bytes();
      order.span = {Span::Activity::bucket, step, exchange.parts.front().shard};
      const auto folds =
          train_.exact ? std::span(folds_).subspan(round_.first, round_.ranks.size()) : std::span<collective::Fold>();
      order.queue = [routes = routes_, exchange = std::move(exchange), round = round_,
                     folds = std::vector(folds.begin(), folds.end())](Communicator& peers) {
        reduce_round(peers, *routes, exchange, round, folds);
      };
    }
    queue_.add(std::move(order));
  }
}

void ShareOfSteps::gather_all() {
  replica().synchronize();
  queue_.add({.queue = [routes = routes_, exchanges = state_.ownership()->gather_all()](Communicator& peers) {
    for (const Exchange& exchange : exchanges) gather_weights(peers, *routes, exchange);
  }});
}

void ShareOfSteps::add_squares() {
  std::vector<int> first_owned;
  std::ranges::copy_if(state_.owned(), std::back_inserter(first_owned),
                       [&](int shard) { return shard != state_.common() && routes_->owners[shard].first == rank_; });
  const std::span<float> squares = state_.ownership()->square(first_owned);
  replica().synchronize();
  queue_.add({.queue = [squares](Communicator& peers) { peers.all_reduce(squares); }});
}

std::optional<std::int64_t> ShareOfSteps::find_culprit(Step step) const {
  const Range run = run_of(step);
  for (std::int64_t index = run.begin; index < run.end; ++index) {
    replica().accumulate({step, index}, {}, {});
    replica().measure(step);
    if (replica().result(step).skipped) return index;
  }
  return std::nullopt;
}

const std::shared_ptr<const Assignment>& ShareOfSteps::assignment_of(Step step) const {
  return step.number % timeline_.steps_per_epoch() == 0 ? at_end_of_epoch_ : usual_;
}

void ShareOfSteps::prefetch(Step last_assigned) {
  // Bounded in steps too, for a worker that is assigned nothing.
  for (int steps = 0; steps <= prefetch_depth && hinting_ <= last_assigned; ++steps, ++hinting_, hinted_ = 0) {
    for (; hinted_ < run_of(hinting_).size(); ++hinted_, ++hints_ahead_) {
      if (hints_ahead_ > prefetch_depth) return;
      replica().prefetch({hinting_, micro_batch(hinting_, hinted_).value()});
    }
  }
}

void ShareOfSteps::reduce(Step step, int bucket, Fence complete) const {
  const Range range = replica().buckets()[bucket];
  const Range trained{range.begin, std::clamp(replica().trained_size(), range.begin, range.end)};
  const std::span<float> data = collective::part_of(replica().buffer(0), range);
  Communicate order{.fence = complete,
                    .reports = bucket + 1 == std::ssize(replica().buckets()),
                    .gradient_bytes = data.size_bytes(),
                    .span = Span{Span::Activity::bucket, step, bucket}};
  if (train_.exact) {
    std::vector<std::span<float>> buffers(buffers_needed(timeline_, train_));
    for (int k = 0; k < std::ssize(buffers); ++k) buffers[k] = collective::part_of(replica().buffer(k), range);
    order.queue = [tree = assignment_of(step), buffers](Communicator& peers) {
      collective::finish_tree(peers, tree->runs, buffers);
    };
  } else if (scatters()) {
    order.queue = [routes = routes_, exchange = in_shards(trained),
                   rest = data.subspan(trained.size())](Communicator& peers) {
      if (!exchange.parts.empty()) reduce_in_place(peers, *routes, exchange);
      if (!rest.empty()) peers.all_reduce(rest);
    };
  } else {
    const std::int64_t roundable = train_.reduce_precision == DType::bf16 ? trained.size() : 0;
    order.queue = [data, roundable](Communicator& peers) { collective::all_reduce(peers, data, roundable); };
  }
  queue_.add(std::move(order));
}

Exchange ShareOfSteps::in_shards(Range range) const {
  Exchange exchange{Exchange::Kind::reduce_gradients, replica().buffer(0)};
  const std::span<const Range> shards = state_.shards();
  for (auto shard = std::ranges::upper_bound(shards, range.begin, {}, &Range::end);
       shard != shards.end() && shard->begin < range.end; ++shard) {
    const Range part = overlap(*shard, range);
    exchange.parts.push_back(
        {.shard = static_cast<int>(shard - shards.begin()), .place = part, .offset = part.begin - shard->begin});
  }
  return exchange;
}

int buffers_needed(const Timeline& timeline, const Job::Train& train) {
  const std::int64_t micro_batches = timeline.micro_batches(Step{1});
  if (!train.exact) return 1;
  if (train.sharding.strategy != Job::Strategy::fully_sharded) return collective::buffers_for_folding(micro_batches);
  return std::max<int>(1, std::bit_width(static_cast<std::uint64_t>(micro_batches - 1)));  // The tree's levels.
}

}  // namespace troupe::actors
