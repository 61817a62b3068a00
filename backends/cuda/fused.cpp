#include "backends/cuda/hopper_product.hpp"
#include "backends/cuda/row_norm.hpp"
#include "backends/cuda/tuning.hpp"
#include "troupe/graph/detail/plan.hpp"

namespace troupe::cuda {
namespace {

/// The norm's operands come first in the fused op, and the measure is the fused op's last output.
Kernel norm_with_measure(const Fused& op, const Operands& operands, Context& context) {
  const Fused::Member& norm = op.members.front();
  const bool sums = as<Reduce>(op.members.back().op) != nullptr;
  return measuring_norm(*as<RowNormOp>(norm.op), norm.operands(operands),
                        sums ? NormMeasure::column_sums : NormMeasure::largest_magnitude, context);
}

std::optional<Kernel> as_one_kernel(const Fused& op, const Operands& operands, Context& context) {
  if (as<RowNormOp>(op.members.front().op) != nullptr) return norm_with_measure(op, operands, context);
  const auto product = HopperProduct::of(op, operands, context);
  if (!product) return std::nullopt;
  const bool has_loss = as<CrossEntropy>(op.members.back().op) != nullptr;
  return (has_loss ? product_with_loss : chained_product)(*product, op, operands, context);
}

/// With each output as large as any member reads it: a measure reads all the parts that a chain has written.
Operands for_timing(const Fused& op, Operands operands) {
  for (const Fused::Place& input : op.members.back().inputs) {
    if (input.part && input.part->size() > operands.outputs[input.index].size())
      operands.outputs[input.index] = *input.part;
  }
  return operands;
}

}  // namespace

Kernel fused(const Fused& op, const Operands& operands, Context& context) {
  Kernel apart =
      in_turn(op, operands, [&](const Op& member, const Operands& own) { return kernel_for(member, own, context); });
  // Apart, a result has the same bytes whichever of its neighbours are computed again.
  if (context.deterministic() || operands.reproducible) return apart;
  const std::optional<Kernel> together = as_one_kernel(op, operands, context);
  if (!together) return apart;
  const std::array kernels{*together, apart};
  return kernels[plan_options().always_fuse ? 0 : fastest_of(kernels, op, for_timing(op, operands), context)];
}

}  // namespace troupe::cuda
