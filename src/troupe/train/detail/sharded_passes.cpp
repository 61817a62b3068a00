#include "troupe/train/detail/sharded_passes.hpp"

#include <cmath>
#include <cstring>

namespace troupe::detail {

FullPrograms::FullPrograms(const Tracer& tracer, const Recipe& recipe, const Job& job)
    : trained_samples(std::min(*job.train.micro_batch, recipe.data.train->size())),
      training(tracer.accumulate(trained_samples, false)) {
  const std::int64_t held_out = recipe.data.valid ? recipe.data.valid->size() : 0;
  if (held_out > 0 && !recipe.collection)
    evaluation = tracer.evaluate(std::min(*job.train.micro_batch, held_out)).program;
}

Exchange gathering(const WeightGroup& group, void* memory, const ShardMemory& shards) {
  const auto in_floats = [&](std::int64_t count) { return group.dtype == DType::f32 ? count : count / 2; };
  Exchange exchange{.data = {static_cast<float*>(memory), static_cast<std::size_t>(in_floats(group.size))}};
  std::int64_t filled = 0;
  for (const Range run : group.runs) {
    for (int number = shards.at(run.begin); number <= shards.at(run.end - 1); ++number) {
      const ShardMemory::Shard& shard = shards[number];
      const Range part = overlap(run, shards.range(number));
      Exchange::Part& added = exchange.parts.emplace_back(number, Range{filled, filled + in_floats(part.size())});
      filled = added.place.end;
      if (!shard.held) continue;
      const std::byte* const all = group.dtype == shards.dtype(number) ? shards.weights(number) : shard.compute_copy;
      added.weights = {reinterpret_cast<const float*>(all) + in_floats(part.begin - shards.range(number).begin),
                       static_cast<std::size_t>(added.place.size())};
    }
  }
  return exchange;
}

ShardedPasses::ShardedPasses(Executor& executor, const Layout& layout, const ShardMemory& shards,
                             const WeightGroups& groups, const FullPrograms& full)
    : executor_(executor),
      layout_(layout),
      shards_(shards),
      groups_(groups),
      training_order_(order_transfers(full.training, groups, layout)),
      evaluation_order_(order_transfers(full.evaluation, groups, layout)),
      loss_(executor.backend().make_staging(sizeof(float))) {
  prepare(true, full.trained_samples, [&] { return full.training; });
}

void ShardedPasses::prepare(bool training, const BatchSize& size, const std::function<Program()>& trace) {
  Prepared& prepared = prepared_[{training, size}];
  if (prepared.plan) return;
  auto [program, memory, stops] = shard_program(size.samples > 0 ? trace() : Program(),
                                                training ? training_order_ : evaluation_order_, groups_, layout_);
  prepared = {executor_.plan(std::move(program)), std::move(memory), std::move(stops)};
}

void ShardedPasses::begin(bool training, const BatchSize& size, void* results) {
  pass_ = &prepared_.at({training, size});
  training_ = training;
  slots_ = executor_.slots({{slot::results, results}});
  next_stop_ = events_used_ = 0;
}

Ownership::Pause ShardedPasses::resume() {
  const ShardedProgram::Stop before = next_stop_ == 0 ? ShardedProgram::Stop() : pass_->stops[next_stop_ - 1];
  const ShardedProgram::Stop stop = pass_->stops.at(next_stop_++);
  record_event();
  pass_->plan->replay(slots_, {before.position, stop.position});
  Ownership::Pause pause{.may_remain = stop.started - stop.finished, .last = next_stop_ == pass_->stops.size()};
  for (int transfer = before.started; transfer < stop.started; ++transfer)
    pause.exchanges.push_back(exchange(transfer));
  pause.fence = {record_event().handle()};
  return pause;
}

Exchange ShardedPasses::exchange(int transfer) {
  const auto& [group, range] = (training_ ? training_order_ : evaluation_order_)[transfer];
  void* const memory = pass_->plan->address(pass_->memory[transfer], slots_);
  if (group) return gathering(groups_.all()[*group], memory, shards_);

  Exchange exchange{Exchange::Kind::reduce_gradients,
                    {static_cast<float*>(memory), static_cast<std::size_t>(range.size())}};
  if (range.begin == layout_.trained_size) {
    loss_->fetch(&exchange.data[layout_.totals - range.begin]);
    exchange.parts.push_back({shards_.common(), {0, range.size()}});
    return exchange;
  }
  for (int shard = shards_.at(range.begin); shard <= shards_.at(range.end - 1); ++shard) {
    const Range part = overlap(range, shards_.range(shard));
    exchange.parts.push_back({.shard = shard,
                              .place = {part.begin - range.begin, part.end - range.begin},
                              .offset = part.begin - shards_.range(shard).begin});
  }
  return exchange;
}

Ownership::PassResult ShardedPasses::end() {
  Ownership::PassResult result;
  for (std::size_t i = 0; i < events_used_; i += 2) result.busy += events_[i + 1]->since(*events_[i]);
  float loss = 0;
  if (training_) std::memcpy(&loss, loss_->host().data(), sizeof loss);
  result.finite = std::isfinite(loss);
  return result;
}

Event& ShardedPasses::record_event() {
  if (events_used_ == events_.size()) events_.push_back(executor_.backend().make_event());
  Event& event = *events_[events_used_++];
  event.record();
  return event;
}

}  // namespace troupe::detail
