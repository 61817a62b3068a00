#include "backends/cuda/device.cuh"
#include "troupe/ops/detail/bodies/all.hpp"

namespace troupe::cuda {
namespace {

constexpr int indexed_threads = 128;

template <class Body>
__global__ void __launch_bounds__(indexed_threads) call_each(Body body, Pointers at, Grid grid, bool early) {
  const Index index = thread_index();
  if (index >= grid.size()) return;
  const Index line = index / grid.inner;
  await_earlier_kernels(early);
  body(at, line / grid.middle, line % grid.middle, index % grid.inner);
}

template <class Body>
Kernel make_indexed(const Body& body, Grid grid, std::size_t kept, const Context& context) {
  return {[=, &context](const Addresses& at) {
    if (kept > 0 && at.inputs[0] != at.outputs[0])
      check(cudaMemcpyAsync(at.outputs[0], at.inputs[0], kept, cudaMemcpyDeviceToDevice, context.stream()));
    launch_early(context, call_each<Body>, divide_up(grid.size(), indexed_threads), indexed_threads, body, Pointers(at),
                 grid, context.starts_early());
  }};
}

}  // namespace

Kernel indexed(const Indexed& op, const Operands& operands, Context& context) {
  const std::size_t kept = op.updates ? operands.outputs[0].type().bytes() : 0;
  return AllBodies::visit(op, [&](const auto& body) { return make_indexed(body, op.grid, kept, context); });
}

}  // namespace troupe::cuda
