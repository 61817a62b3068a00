#include "backends/cpu/onednn.hpp"

namespace troupe::cpu {
namespace {

using Place = Primitives::Place;
using Result = Convolution::Result;

std::vector<Place> places(const std::vector<View>& views, Place::In in) {
  constexpr std::array channels_second{0, 3, 1, 2};
  std::vector<Place> found;
  found.reserve(views.size());
  for (const View& view : views)
    found.push_back({in, found.size(), describe_view(View::dense(view.type()).permuted(channels_second))});
  return found;
}

}  // namespace

// Images stay channels-last, which oneDNN's fastest kernels take as they are. Weights are small, and are reordered to
// whatever layout it prefers.
Kernel convolution(const Convolution& op, const Operands& operands, Context& context) {
  Primitives primitives(context);
  const auto [x, weight, y] =
      op.arrange(places(operands.inputs, Place::In::inputs), places(operands.outputs, Place::In::outputs));
  const dnnl::memory::desc any_weight(weight.layout.get_dims(), weight.layout.get_data_type(),
                                      dnnl::memory::format_tag::any);
  const dnnl::memory::dims strides(2, op.options.stride);
  const dnnl::memory::dims padding(2, op.options.padding);
  constexpr auto direct = dnnl::algorithm::convolution_direct;
  const DType dtype = operands.inputs[0].dtype;

  const dnnl::convolution_forward::primitive_desc forward(engine(), dnnl::prop_kind::forward_training, direct, x.layout,
                                                          any_weight, y.layout, strides, padding, padding,
                                                          planned_scratch(), true);
  expect_supported(forward, op, dtype);
  if (op.result == Result::y) {
    primitives.append(forward, {{DNNL_ARG_SRC, x},
                                {DNNL_ARG_WEIGHTS, primitives.in_layout(weight, forward.weights_desc())},
                                {DNNL_ARG_DST, y}});
  } else if (op.result == Result::x) {
    const dnnl::convolution_backward_data::primitive_desc backward(
        engine(), direct, x.layout, any_weight, y.layout, strides, padding, padding, forward, planned_scratch(), true);
    expect_supported(backward, op, dtype);
    primitives.append(backward, {{DNNL_ARG_DIFF_SRC, x},
                                 {DNNL_ARG_WEIGHTS, primitives.in_layout(weight, backward.weights_desc())},
                                 {DNNL_ARG_DIFF_DST, y}});
  } else {
    const dnnl::convolution_backward_weights::primitive_desc backward(
        engine(), direct, x.layout, any_weight, y.layout, strides, padding, padding, forward, planned_scratch(), true);
    expect_supported(backward, op, dtype);
    const Place preferred = primitives.temporary(backward.diff_weights_desc());
    primitives.append(backward, {{DNNL_ARG_SRC, x}, {DNNL_ARG_DIFF_WEIGHTS, preferred}, {DNNL_ARG_DIFF_DST, y}});
    primitives.reorder(preferred, weight);
  }
  return std::move(primitives).finish();
}

}  // namespace troupe::cpu
