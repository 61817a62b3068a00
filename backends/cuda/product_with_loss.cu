// Cross-entropy in which the logits never reach memory. The product writes their exponentials, which are the gradient
// but for a scale in each row and for the target's place. A small second kernel sees to those two.

#include <cfloat>

#include "backends/cuda/device.cuh"
#include "backends/cuda/hopper_product.hpp"

namespace troupe::cuda {
namespace {

constexpr int settling_threads = 128;

/// The rare tile whose logits were too large or too small for the row's shift.
__device__ void rescale(BFloat16* row, int column, int columns, float factor) {
  if (column >= columns) return;
  const auto pack = load<8>(row + column);
  float values[8];
#pragma unroll
  for (int j = 0; j < 8; ++j) values[j] = pack[j] * factor;
  store(values, row + column);
}

/// A warp for each row.
__global__ void settle_rows(hopper::ExponentialOperands at, Index rows, int columns, float* losses, float* scales) {
  const Index row = thread_index() / warp;
  if (row >= rows) return;
  const auto lane = static_cast<int>(threadIdx.x % warp);
  const auto tiles = static_cast<int>(divide_up(columns, hopper::tile_columns));
  const hopper::TileSum* const sums = at.sums + (row * tiles);
  BFloat16* const gradient = static_cast<BFloat16*>(at.exponentials) + (row * columns);

  float shift = -FLT_MAX;
  for (int tile = lane; tile < tiles; tile += warp) shift = fmaxf(shift, sums[tile].shift);
  shift = combine_all<warp>(shift, Larger());
  float total = 0;
  for (int first = 0; first < tiles; first += warp) {
    const hopper::TileSum own = first + lane < tiles ? sums[first + lane] : hopper::TileSum{shift, 0};
    const float factor = expf(own.shift - shift);
    total += own.sum * factor;
    for (unsigned others = __ballot_sync(all_lanes, own.shift != shift); others != 0; others &= others - 1) {
      const int other = __ffs(static_cast<int>(others)) - 1;
      rescale(gradient, ((first + other) * hopper::tile_columns) + (8 * lane), columns,
              __shfl_sync(all_lanes, factor, other));
    }
  }
  total = combine_all<warp>(total, Plus());
  __syncwarp();
  if (lane > 0) return;
  const int target = at.targets[row];
  const float chosen = target >= 0 && target < at.classes ? at.chosen[row] - shift : NAN;
  losses[row] = target < 0 ? 0 : logf(total) - chosen;
  scales[row] = target < 0 ? 0 : 1 / total;
  if (target >= 0 && target < at.classes) gradient[target] = static_cast<BFloat16>(__expf(chosen) - total);
}

}  // namespace

std::optional<Kernel> product_with_loss(const HopperProduct& product, const Fused& fused, const Operands& operands,
                                        Context& context) {
  const Fused::Member& loss = fused.members.back();
  const View gradient = loss.outputs[1].view(operands);
  const Index rows = gradient.shape[0];
  const Index columns = gradient.shape[1];
  if (product.bias || product.addend || columns % 8 != 0 || gradient.offset % 8 != 0) return std::nullopt;

  const auto multiply = product.compile(write_exponentials(product.settings(1)), 1, context);
  const Index tile_sums = rows * divide_up(columns, hopper::tile_columns);
  const auto run = [=, &context](const Addresses& all) {
    std::vector<void*> storage;
    const Addresses at = loss.addresses(all, storage);
    auto* const sums = static_cast<hopper::TileSum*>(at.scratch);
    hopper::ExponentialOperands given{at.input<int>(1), at.outputs[1], sums, reinterpret_cast<float*>(sums + tile_sums),
                                      static_cast<int>(as<CrossEntropy>(loss.op)->classes)};
    multiply(all, &given);
    launch(context, settle_rows, divide_up(rows * warp, settling_threads), settling_threads, given, rows,
           static_cast<int>(columns), at.output<float>(0), at.output<float>(2));
  };
  return Kernel{run, (tile_sums * sizeof(hopper::TileSum)) + (rows * sizeof(float))};
}

}  // namespace troupe::cuda
