#include "troupe/graph/detail/plan.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "troupe/graph/detail/passes/passes.hpp"

namespace troupe::detail {
namespace {

Kernel zeroing(Backend& backend, std::vector<View> views) {
  return {[&backend, views = std::move(views)](const Addresses& at) {
    for (std::size_t i = 0; i < views.size(); ++i) {
      if (views[i].size() > 0) backend.fill(at.outputs[i], std::byte{0}, views[i].type().bytes());
    }
  }};
}

}  // namespace

PlanOptions& plan_options() {
  static PlanOptions options = [] {
    const char* const words = std::getenv("TROUPE_PLAN");
    const auto has = [&](const char* word) {
      return words != nullptr && std::string_view(words).find(word) != std::string_view::npos;
    };
    return PlanOptions{.passes = !has("no-passes"),
                       .reuse_memory = !has("no-reuse"),
                       .poison = has("poison"),
                       .profile = has("profile"),
                       .always_fuse = has("always-fuse"),
                       .largest_bucket = has("small-buckets") ? 4096 : PlanOptions().largest_bucket};
  }();
  return options;
}

Program optimize(std::span<const Assignment> assignments, const ComputeCopies& compute_copies, std::size_t budget) {
  Program program = lower(assignments, compute_copies);
  if (plan_options().passes) {
    for (const auto pass : {hoist, fuse_batch_norm, fuse_epilogues, fuse_elementwise, copy_out_slices}) pass(program);
  }
  use_fp8(program);
  if (budget > 0) recompute(program, budget);
  place(program, plan_options().passes);
  // A kernel for a small product would take longer to compile than it can save.
  if (plan_options().passes) fuse_neighbours(program, plan_options().always_fuse ? 0 : 4e9);
  return program;
}

Plan::Plan(Backend& backend, Program program) : backend_(backend), program_(std::move(program)) {
  std::vector<std::size_t> scratch;
  const std::vector<bool> unchanging = program_.unchanging_values();
  for (const Instruction& instruction : program_.instructions) {
    Operands operands{.reproducible = program_.reproducible};
    for (const Operand& input : instruction.inputs) {
      operands.inputs.push_back(input.view);
      operands.unchanging.push_back(unchanging[input.value]);
    }
    for (const Operand& output : instruction.outputs) operands.outputs.push_back(output.view);
    kernels_.push_back(as<Reserve>(instruction.op) != nullptr ? zeroing(backend, operands.outputs)
                                                              : backend.compile(*instruction.op, operands));
    scratch.push_back(kernels_.back().scratch);
  }
  arena_ = lay_out(program_, scratch, options_.reuse_memory);
  if (options_.profile) profile_.emplace(backend, program_);
}

void Plan::run(Bindings bindings, Segment segment) {
  resolve(bindings, segment, addresses_);
  launch(bindings, segment, addresses_);
}

void Plan::resolve(Bindings bindings, Segment segment, std::vector<void*>& addresses) const {
  addresses.clear();
  for (int position = segment.begin; position < segment.end; ++position) {
    const Instruction& instruction = program_.instructions[position];
    for (const Operand& input : instruction.inputs) addresses.push_back(address(input, bindings));
    for (const Operand& output : instruction.outputs) addresses.push_back(address(output, bindings));
    addresses.push_back(static_cast<std::byte*>(bindings[0]) + arena_.blocks[arena_.block_of_scratch[position]].offset);
  }
}

void Plan::launch(Bindings bindings, Segment segment, std::span<void* const> addresses) {
  const auto take = [&](std::size_t count) { return std::exchange(addresses, addresses.subspan(count)).first(count); };
  for (int position = segment.begin; position < segment.end; ++position) {
    const Instruction& instruction = program_.instructions[position];
    if (profile_) profile_->mark(position);
    if (options_.poison) poison(bindings, &Arena::Block::first, position);
    kernels_[position].run({take(instruction.inputs.size()), take(instruction.outputs.size()), take(1).front()});
    if (options_.poison) poison(bindings, &Arena::Block::last, position);
  }
  if (profile_) profile_->mark(segment.end);
}

void Plan::replay(Bindings bindings, Segment segment) {
  if (segment.begin == segment.end) return;
  auto found = std::ranges::find_if(recordings_, [&](const Recording& recording) {
    return recording.segment == segment && std::ranges::equal(recording.bindings, bindings);
  });
  if (found == recordings_.end()) {
    const std::vector<void*> kept(bindings.begin(), bindings.end());
    resolve(bindings, segment, addresses_);
    const auto launches = [this, kept, segment, addresses = addresses_] { launch(kept, segment, addresses); };
    found = recordings_.insert(found, {kept, segment, backend_.record(launches)});
  }
  found->launch();
  if (profile_) profile_->collect(segment.begin, segment.end);
}

void* Plan::address(const Operand& operand, Bindings bindings) const {
  const Value& value = program_.values[operand.value];
  auto* block =
      value.kind == Value::Kind::constant ? value.constant.get() : static_cast<std::byte*>(bindings[value.slot]);
  if (const int index = arena_.block_of_value[operand.value]; index >= 0) block += arena_.blocks[index].offset;
  return block + (operand.view.offset * size_of(operand.view.dtype));
}

void Plan::poison(Bindings bindings, int Arena::Block::* edge, int position) {
  for (const Arena::Block& block : arena_.blocks) {
    if (block.*edge != position || block.bytes == 0) continue;
    backend_.fill(static_cast<std::byte*>(bindings[0]) + block.offset, std::byte{0xff}, block.bytes);
  }
}

}  // namespace troupe::detail
