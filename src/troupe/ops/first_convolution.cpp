// Tensor cores want channels in multiples of 8 or 16, and a photograph has 3. With a stride of 2, a block of 2 x 2
// pixels can stand for one pixel of 16 channels, under a kernel of half the size.

#include "troupe/graph/detail/node.hpp"
#include "troupe/ops/custom.hpp"
#include "troupe/ops/detail/bodies/blocks.hpp"
#include "troupe/ops/detail/convolution.hpp"
#include "troupe/ops/indexing.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::detail {
namespace {

/// Of x[images, channels, height, width] with so much padding before it, so many blocks down and across.
Tensor in_blocks(const Tensor& x, const Shape& padding, std::int64_t down, std::int64_t across) {
  const auto size = [&](int dim) { return static_cast<int>(x.size(dim)); };
  const Grid grid{x.size(0), down, across, 16};
  const SpaceToDepth body{grid, size(1), size(2), size(3), static_cast<int>(padding[0]), static_cast<int>(padding[1])};
  const Tensor blocks = for_each("space_to_depth", body, grid, {x}, {x.dtype(), {x.size(0), down, across, 16}});
  return with_gradient(blocks, {x}, [=](const Gradient& at) {
    const Shape& shape = at.inputs[0].shape();
    const Tensor apart = permute(reshape(at.gradient, {shape[0], down, across, 4, 2, 2}), {0, 3, 1, 4, 2, 5});
    return std::vector{pad(reshape(apart, {shape[0], 4, 2 * down, 2 * across}),
                           {-padding[1], shape[3] + padding[1] - (2 * across), -padding[0],
                            shape[2] + padding[0] - (2 * down), 0, shape[1] - 4})};
  });
}

}  // namespace

Tensor convolution_in_blocks(const Tensor& x, const Tensor& weight, const ConvolutionSettings& settings,
                             const Shape& result) {
  const bool suits = x.dtype() == DType::bf16 && x.size(1) <= 4 && x.size() > 0 && settings.stride == Shape{2, 2} &&
                     settings.dilation == Shape{1, 1} && settings.groups == 1 && !settings.algorithm &&
                     std::min(weight.size(2), weight.size(3)) >= 5;
  if (!suits) return {};
  const std::int64_t down = (weight.size(2) + 1) / 2;
  const std::int64_t across = (weight.size(3) + 1) / 2;
  const Convolution op(Convolution::Result::y, {.stride = {1, 1}, .padding = {0, 0}, .dilation = {1, 1}, .groups = 1});
  return apply(op,
               {in_blocks(x, settings.padding, result[1] + down - 1, result[2] + across - 1),
                in_blocks(weight, {0, 0}, down, across)},
               {x.dtype(), result});
}

}  // namespace troupe::detail
