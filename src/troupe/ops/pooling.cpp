#include "troupe/ops/pooling.hpp"

#include "troupe/graph/detail/node.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/convolution.hpp"
#include "troupe/ops/detail/pooling.hpp"
#include "troupe/ops/detail/shaping.hpp"
#include "troupe/ops/reduction.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe {

using detail::expect;

std::vector<Tensor> detail::MaxPool::gradient(const Backward& backward) const {
  return {apply(MaxPoolGradient(window), {backward.gradients[0], backward.outputs[1]}, backward.inputs[0].type())};
}

Tensor max_pool2d(const Tensor& x, std::int64_t window, const PoolOptions& options) {
  const std::int64_t stride = options.stride.value_or(window);
  expect(is_floating(x.dtype()) && x.rank() == 4, "max_pool2d", "floating-point x[batch, channels, height, width]",
         {x});
  expect(window >= 1 && window <= 15 && stride >= 1 && stride <= INT16_MAX && options.padding >= 0 &&
             options.padding <= window / 2,
         "max_pool2d", "a window from 1 to 15, a stride of at least 1, and padding of at most half the window");
  const auto places = [&](int d) {
    return x.size(d) > 0 ? detail::window_places(x.size(d), window, stride, options.padding) : 0;
  };
  expect(places(2) > 0 && places(3) > 0, "max_pool2d", "a padded image at least as large as the window", {x});

  const Shape shape{x.size(0), places(2), places(3), x.size(1)};
  const detail::PoolWindow settings{static_cast<int>(window), static_cast<int>(stride),
                                    static_cast<int>(options.padding)};
  return detail::channels_first(detail::apply(std::make_shared<detail::MaxPool>(settings), {detail::channels_last(x)},
                                              {{x.dtype(), shape}, {DType::u8, shape}})[0]);
}

Tensor global_average_pool(const Tensor& x) {
  expect(x.rank() >= 3, "global_average_pool", "x[batch, channels, ...]", {x});
  return mean(flatten(detail::channels_last(x), 1, -2), {1});
}

}  // namespace troupe
