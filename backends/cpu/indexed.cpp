#include <cstring>

#include "backends/cpu/images/kernels.hpp"
#include "backends/cpu/kernels.hpp"
#include "troupe/ops/detail/bodies/all.hpp"
#include "troupe/ops/detail/vision.hpp"

namespace troupe::cpu {
namespace {

/// The arguments are copies, which no store of the body can alias. A body without branches may ask, with a member
/// `in_lanes`, to be called for several indices at once.
template <class Body>
void call_each(Body body, Pointers at, Grid grid, Index begin, Index end) {
  Index i = begin / grid.inner / grid.middle;
  Index j = begin / grid.inner % grid.middle;
  Index k = begin % grid.inner;
  for (Index left = end - begin; left > 0; k = 0) {
    const Index stop = std::min(grid.inner, k + left);
    left -= stop - k;
    if constexpr (requires { Body::in_lanes; }) {
#pragma omp simd
      for (Index lane = k; lane < stop; ++lane) body(at, i, j, lane);
    } else {
      for (; k < stop; ++k) body(at, i, j, k);
    }
    if (++j == grid.middle) j = 0, ++i;
  }
}

/// The kernel of the maker that is for the op's body, if there is one.
template <class... Bodies>
Kernel own_kernel(const Indexed& op, Context& context, Kernel (*... makers)(const Bodies&, const Grid&, Context&)) {
  Kernel kernel;
  const auto take = [&](const auto* body, const auto& make) {
    if (body != nullptr) kernel = make(*body, op.grid, context);
  };
  (take(std::any_cast<Bodies>(&op.body), makers), ...);
  return kernel;
}

}  // namespace

Kernel indexed(const Indexed& op, const Operands& operands, Context& context) {
  Kernel own = takes_whole_rows(Device::cpu())
                   ? own_kernel(op, context, label_runs, recolour, warp, window_extreme, window_median, window_sum)
                   : own_kernel(op, context, label_runs);
  if (own.run) return own;
  const std::size_t kept = op.updates ? operands.outputs[0].type().bytes() : 0;
  return AllBodies::visit(op, [&](const auto& body) {
    return Kernel{[&context, body, kept, grid = op.grid](const Addresses& at) {
      if (kept > 0 && at.inputs[0] != at.outputs[0]) std::memcpy(at.outputs[0], at.inputs[0], kept);
      context.parallel(grid.size(), grid.cost,
                       [&](Index begin, Index end) { call_each(body, Pointers(at), grid, begin, end); });
    }};
  });
}

}  // namespace troupe::cpu
