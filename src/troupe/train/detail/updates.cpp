#include "troupe/train/detail/updates.hpp"

#include <cstring>
#include <utility>

#include "troupe/optim/detail/rounding.hpp"

namespace troupe::detail {

Updates::Updates(Executor& executor, const Tracer& tracer, const ShardMemory& shards, Job::Strategy strategy)
    : executor_(executor), tracer_(tracer), shards_(shards), flat_(strategy == Job::Strategy::allreduce) {
  for (Measured& measured : measured_) measured.scalars = executor.backend().make_staging(sizeof(Scalars));
  std::vector<std::int32_t> lines;
  for (const Range shard : layout().shards)
    lines.push_back(static_cast<std::int32_t>(shard.begin / RoundingWords::line));
  executor.add_slot(slot::first_line, std::span(lines).size_bytes());
  executor.backend().upload(executor.at(slot::first_line), std::as_bytes(std::span(lines)));
  if (strategy != Job::Strategy::fully_sharded) measures_[0] = executor.plan(tracer.measure());
  if (flat_) {
    update_plan({0, layout().gradient_size}, {0, layout().trained_size});
    return;
  }
  executor.add_slot(slot::squares, layout().trained_size / Replica::block * sizeof(float));
  measures_[1] = executor.plan(tracer.measure_from_squares());
  for (const Range shard : layout().shards) update_plan(shard, shard);  // Now, while no other worker waits.
}

std::span<float> Updates::square(std::span<const int> shards) {
  const std::span squares(executor_.at<float>(slot::squares), layout().trained_size / Replica::block);
  executor_.backend().fill(squares.data(), std::byte{0}, squares.size_bytes());
  for (const int shard : shards) {
    std::unique_ptr<Plan>& plan = squares_[shard];
    if (!plan) plan = executor_.plan(tracer_.square(shards_.range(shard)));
    plan->run(shards_.slots(shard), plan->whole());
  }
  return squares;
}

void Updates::measure(Step step, bool from_squares) {
  Plan& plan = *measures_[from_squares ? 1 : 0];
  Measured& measured = measured_[step.number % Replica::steps_in_flight];
  measured.step = step;
  plan.replay(executor_.slots(), plan.whole());
  measured.scalars->fetch(executor_.at(slot::scalars));
}

StepResult Updates::result(Step step, double learning_rate) {
  const Measured& measured = measured_[step.number % Replica::steps_in_flight];
  ensure(measured.step == step, "a step's result is taken after it was measured, and in time");
  Scalars scalars;
  std::memcpy(&scalars, measured.scalars->host().data(), sizeof scalars);
  const auto figures = std::span(scalars.figures).first(tracer_.figures());
  return {scalars.loss, scalars.gradient_norm, learning_rate, scalars.finite == 0, {figures.begin(), figures.end()}};
}

void Updates::update(Range range, double learning_rate) {
  if (const auto rate = static_cast<float>(learning_rate); rate != std::exchange(uploaded_rate_, rate)) {
    static_assert(offsetof(Scalars, learning_rate) == 0);
    executor_.backend().upload(executor_.at(slot::scalars), std::as_bytes(std::span(&rate, 1)));
  }
  if (flat_) {
    Plan& plan = update_plan(range, {0, layout().trained_size});
    return plan.replay(executor_.slots(), plan.whole());
  }
  const int shard = shards_.at(range.begin);
  ensure(shards_[shard].held && (shard == shards_.common() || range == shards_.range(shard)),
         "an owner updates a shard at a time");
  Plan& plan = update_plan(range, range);
  Executor::Slots slots = shards_.slots(shard);
  slots[slot::first_line] = executor_.at<std::int32_t>(slot::first_line) + shard;
  plan.run(slots, plan.whole());
}

Plan& Updates::update_plan(Range range, Range held) {
  Plan*& known = by_range_[{range.begin, range.end}];
  if (known != nullptr) return *known;
  ensure(layout().cut_before(range.begin) == range.begin && layout().cut_before(range.end) == range.end,
         "an update ends at cuts");
  Signature signature{{nullptr, held.size(), {range.end == layout().gradient_size ? 1 : 0}}};
  for (const auto& [rule, offset, shape] : layout().stretches(range)) {
    signature.emplace_back(rule.optimizer.get(), offset - held.begin, shape);
  }
  std::unique_ptr<Plan>& plan = plans_[signature];
  if (!plan) {
    Program program = tracer_.update(range, held);
    program.reproducible = true;  // Each replica updates its own copy, and Muon's update has matrix products.
    plan = executor_.plan(std::move(program));
  }
  return *(known = plan.get());
}

}  // namespace troupe::detail
