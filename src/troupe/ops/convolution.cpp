#include "troupe/ops/convolution.hpp"

#include "troupe/graph/detail/node.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/convolution.hpp"
#include "troupe/ops/detail/shaping.hpp"
#include "troupe/ops/elementwise.hpp"

namespace troupe {
namespace detail {

std::string Convolution::name() const {
  return result == Result::y ? "conv2d" : result == Result::x ? "conv2d_input_gradient" : "conv2d_weight_gradient";
}

// A convolution is linear in each of its three tensors, so each one's gradient is the same op solved for that one.
std::vector<Tensor> Convolution::gradient(const Backward& backward) const {
  const auto tensors = arrange(backward.inputs, backward.gradients);
  std::vector<Tensor> gradients;
  for (const Result wanted : {Result::y, Result::weight, Result::x}) {
    if (wanted == result) continue;
    const auto index = static_cast<std::ptrdiff_t>(wanted);
    std::vector<Tensor> others(tensors.begin(), tensors.end());
    others.erase(others.begin() + index);
    gradients.insert(gradients.begin(), apply(Convolution(wanted, options), std::move(others), tensors[index].type()));
  }
  return gradients;
}

}  // namespace detail

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvolutionOptions& options) {
  using detail::expect;
  expect(is_floating(x.dtype()) && x.rank() == 4 && weight.rank() == 4 && x.size(1) == weight.size(1) && x.size() > 0 &&
             weight.size() > 0,
         "conv2d", "floating-point x[batch, in, height, width] and weight[out, in, height, width], not empty",
         {x, weight});
  expect(!bias.defined() || bias.shape() == Shape{weight.size(0)}, "conv2d", "weight[out, ...] and bias[out]",
         {weight, bias});
  expect(options.stride >= 1 && options.padding >= 0, "conv2d", "a stride of at least 1 and no negative padding");
  const auto places = [&](int d) {
    return detail::window_places(x.size(d), weight.size(d), options.stride, options.padding);
  };
  expect(places(2) > 0 && places(3) > 0, "conv2d", "a padded image at least as large as the kernel", {x, weight});

  const Tensor y = detail::apply(detail::Convolution(detail::Convolution::Result::y, options),
                                 {detail::channels_last(x), detail::channels_last(cast(weight, x.dtype()))},
                                 {x.dtype(), {x.size(0), places(2), places(3), weight.size(0)}});
  return detail::channels_first(bias.defined() ? y + cast(bias, x.dtype()) : y);
}

}  // namespace troupe
