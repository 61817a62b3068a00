#include "troupe/train/detail/memory_needs.hpp"

#include <algorithm>
#include <set>

#include "troupe/ops/detail/attention.hpp"
#include "troupe/train/detail/feeder.hpp"
#include "troupe/train/detail/host_state.hpp"
#include "troupe/train/detail/sharded_passes.hpp"

namespace troupe::detail {
namespace {

/// The scratch memory that grows with the micro-batch: attention adds up its three gradients in f32, for each head of
/// the queries, and a GPU makes a mask of any spans. That of all other kernels is small or bounded, and comes out of a
/// worker's reserve.
std::size_t expected_scratch(const Instruction& instruction) {
  const auto* const op = as<AttentionGradient>(instruction.op);
  if (op == nullptr) return 0;
  const Shape& q = instruction.inputs[0].view.shape;
  const std::int64_t keys = instruction.inputs[1].view.shape[1];
  const std::int64_t mask = op->settings.limits == AttentionSettings::Limits::spans ? q[0] * q[1] * keys : 0;
  return (q[0] * (q[1] + (2 * keys)) * q[2] * q[3] * sizeof(float)) + (mask * size_of(DType::bf16));
}

std::size_t arena_bytes_of(const Program& program) {
  std::vector<std::size_t> scratch;
  std::ranges::transform(program.instructions, std::back_inserter(scratch), expected_scratch);
  return lay_out(program, scratch, plan_options().reuse_memory).bytes;
}

/// What the arena must hold apart from passes: a tensor that is drawn or packed, and the update of the largest shard.
std::size_t arena_beside_passes(const Tracer& tracer) {
  const Layout& layout = tracer.layout();
  const Range shard = std::ranges::max(layout.shards, {}, &Range::size);
  std::size_t bytes = arena_bytes_of(tracer.update(shard, shard));
  for (const auto* const entries : {&layout.trained, &layout.frozen}) {
    for (const Layout::Entry& entry : *entries) {
      if (!entry.variable->stored || entry.dtype == DType::u8)
        bytes = std::max(bytes, 2 * entry.range().size() * sizeof(float));
    }
  }
  return bytes;
}

std::size_t state_bytes(const Layout& layout, DType dtype) {
  const int versions = layout.ema > 0 ? 2 : 1;
  std::int64_t values = 0;
  for (const Layout::Entry& entry : layout.trained) {
    values += entry.range().size() * (versions + std::ssize(entry.rule.optimizer->state_names()));
  }
  return (values * size_of(dtype)) + (versions * layout.common_size * sizeof(float));
}

/// Stored tensors pass through the host one at a time, in f32 and at most once more in another form.
std::size_t loading_bytes(const Layout& layout) {
  std::size_t bytes = 0;
  for (const auto* const entries : {&layout.trained, &layout.frozen}) {
    for (const Layout::Entry& entry : *entries) {
      if (entry.variable->stored) bytes = std::max(bytes, 2 * entry.range().size() * sizeof(float));
    }
  }
  return bytes;
}

/// The sizes, other than the full one, with which steps end.
std::set<std::int64_t> short_micro_batches(const Job& job, std::int64_t train_samples) {
  const Timeline timeline(job, train_samples);
  std::set<std::int64_t> sizes;
  for (const Step step : {Step{1}, Step{timeline.steps_per_epoch()}}) {
    sizes.insert(timeline.places({step, timeline.micro_batches(step) - 1}).size());
  }
  sizes.erase(*job.train.micro_batch);
  return sizes;
}

/// On a GPU, the state passes through the device's memory when a worker joins, and the plan cannot tell a GPU from a
/// CPU. So all of it counts there, and as `loading` for the host.
void add_collector(MemoryNeeds& needs, const Collection& collection, const Job& job) {
  const std::size_t state = HostState::bytes_of(collection.state);
  const Collection::Needs own = collection.needs(job);
  needs.base.data += state + own.host + own.device;
  needs.base.activations = std::max(needs.base.activations, own.arena);
  needs.state += state;
  needs.loading = std::max(needs.loading, state + own.host);
  needs.advice = collection.advice;
}

}  // namespace

MemoryNeeds memory_needs(const std::shared_ptr<const Recipe>& recipe, const Job& job, int buffers) {
  const Job::Sharding& sharding = job.train.sharding;
  const Tracer tracer(recipe, job, Device::cpu());
  const Layout& layout = tracer.layout();
  const std::size_t weight_bytes = sizeof(float) + (tracer.has_compute_copy() ? size_of(DType::bf16) : 0);
  const std::size_t trained = layout.trained_size * sizeof(float);
  const std::size_t batch = BatchLayout(*recipe, *job.train.micro_batch).bytes;
  MemoryNeeds needs{.base = {.parameters = layout.frozen_bytes + (layout.common_size * weight_bytes),
                             .activations = arena_beside_passes(tracer),
                             .data = Feeder::stagings * batch},
                    .largest_shard = static_cast<double>(std::ranges::max(layout.shards, {}, &Range::size).size()) /
                                     static_cast<double>(layout.trained_size),
                    .state = state_bytes(layout, tracer.state_dtype()),
                    .loading = loading_bytes(layout)};
  if (recipe->collection) add_collector(needs, *recipe->collection, job);
  MemoryPlan& base = needs.base;
  MemoryPlan& owned = sharding.has_owners() ? needs.shards : base;
  const std::size_t kept = layout.trained_size * size_of(tracer.state_dtype());
  owned.parameters += tracer.state_dtype() == DType::bf16 ? kept : layout.trained_size * weight_bytes;
  owned.optimizer = layout.moment_columns * kept;
  if (layout.ema > 0) base.optimizer += layout.common_size * sizeof(float);
  if (sharding.has_owners()) base.gradients = trained / Replica::block;
  if (job.train.reduce_precision == DType::bf16) {  // NCCL sends a bucket from a rounded copy.
    base.gradients += std::ranges::max(layout.buckets, {}, &Range::size).size() * size_of(DType::bf16);
  }

  const FullPrograms full(tracer, *recipe, job);
  needs.recomputation = full.training.recomputation;
  const WeightGroups groups(layout, {&full.training, &full.evaluation});
  const bool fully_sharded = sharding.strategy == Job::Strategy::fully_sharded;
  const auto make_room = [&](const Program& program, const Program& of_full_size) {
    const std::size_t arena =
        fully_sharded
            ? arena_bytes_of(
                  shard_program(program, order_transfers(of_full_size, groups, layout), groups, layout).program)
            : arena_bytes_of(program);
    base.activations = std::max(base.activations, arena);
  };
  make_room(full.training, full.training);
  make_room(full.evaluation, full.evaluation);
  if (sharding.activation_budget > 0) {  // Then a smaller micro-batch need not take less.
    for (const std::int64_t samples : short_micro_batches(job, recipe->data.train->size())) {
      make_room(tracer.accumulate(samples, false), full.training);
    }
  }
  if (fully_sharded) {
    needs.shards.gradients = trained;
    needs.sums = (buffers - 1) * trained;
    base.data += batch;
    return needs;
  }
  base.gradients += buffers * layout.gradient_size * sizeof(float);
  base.data += recipe->prompts.cache_values * size_of(tracer.device().default_float);
  base.activations = std::max(base.activations, recipe->prompts.arena_bytes);
  if (sharding.has_owners()) {
    base.parameters += groups.bytes();
  } else {
    const Program update = tracer.update({0, layout.gradient_size}, {0, layout.trained_size});
    base.activations = std::max(base.activations, arena_bytes_of(update));
  }
  return needs;
}

}  // namespace troupe::detail
