#include "backends/cuda/hopper_product.hpp"
#include "backends/cuda/row_norm.hpp"
#include "backends/cuda/tuning.hpp"
#include "troupe/graph/detail/plan.hpp"

namespace troupe::cuda {
namespace {

/// The norm's operands come first in its group, and the measure is the group's last output.
Kernel norm_with_measure(const Group& group, const Operands& operands, Context& context) {
  const Group::Member& norm = group.members.front();
  const bool sums = as<Reduce>(group.members.back().op) != nullptr;
  return measuring_norm(*as<RowNormOp>(norm.op), norm.operands(operands),
                        sums ? NormMeasure::column_sums : NormMeasure::largest_magnitude, context);
}

std::optional<Kernel> as_one_kernel(const Group& group, const Operands& operands, Context& context) {
  if (as<RowNormOp>(group.members.front().op) != nullptr) return norm_with_measure(group, operands, context);
  const auto product = HopperProduct::of(group, operands, context);
  if (!product) return std::nullopt;
  const bool has_loss = as<CrossEntropy>(group.members.back().op) != nullptr;
  return (has_loss ? product_with_loss : chained_product)(*product, group, operands, context);
}

}  // namespace

Kernel group(const Group& op, const Operands& operands, Context& context) {
  Kernel apart =
      in_turn(op, operands, [&](const Op& member, const Operands& own) { return kernel_for(member, own, context); });
  // Apart, a result has the same bytes whichever of its neighbours are computed again.
  if (context.deterministic() || operands.reproducible) return apart;
  const std::optional<Kernel> together = as_one_kernel(op, operands, context);
  if (!together) return apart;
  const std::array kernels{*together, apart};
  return kernels[plan_options().always_group ? 0 : fastest_of(kernels, op, operands, context)];
}

}  // namespace troupe::cuda
