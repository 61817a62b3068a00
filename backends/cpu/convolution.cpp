#include "backends/cpu/in_f32.hpp"
#include "backends/cpu/onednn.hpp"
#include "backends/cpu/winograd.hpp"

namespace troupe::cpu {
namespace {

using Place = Primitives::Place;
using Result = Convolution::Result;

std::vector<Place> places(const std::vector<View>& views, Place::In in) {
  std::vector<Place> found;
  found.reserve(views.size());
  for (const View& view : views) found.push_back({in, found.size(), describe_view(Convolution::channels_second(view))});
  return found;
}

/// oneDNN wants the groups as a dimension of their own.
Place in_groups(Place weight, std::int64_t groups) {
  if (groups == 1) return weight;
  Shape sizes = weight.layout.get_dims();
  Shape strides = weight.layout.get_strides();
  sizes.front() /= groups;
  strides.insert(strides.begin(), strides.front() * sizes.front());
  sizes.insert(sizes.begin(), groups);
  weight.layout = {sizes, weight.layout.get_data_type(), strides};
  return weight;
}

/// oneDNN has no FFT, and calls all but Winograd's algorithm direct. Those of its implementations that unfold the
/// image for one matrix product show in their names; the "brg" ones do not unfold it.
ConvolutionAlgorithm algorithm_of(const dnnl::primitive_desc& descriptor) {
  if (descriptor.get_algorithm() == dnnl::algorithm::convolution_winograd) return ConvolutionAlgorithm::winograd;
  const std::string_view name = descriptor.impl_info_str();
  const bool unfolds = name.find("gemm") != std::string_view::npos && name.find("brg") == std::string_view::npos;
  return unfolds ? ConvolutionAlgorithm::gemm : ConvolutionAlgorithm::direct;
}

/// Moves on to the best implementation of the algorithm that the op asks for, if any, and names what it has.
std::string_view select_algorithm(dnnl::primitive_desc& descriptor, const Convolution& op, const View& x) {
  const auto wanted = op.settings.algorithm;
  if (!wanted) expect_supported(descriptor, op, x.dtype);
  for (bool found = static_cast<bool>(descriptor); found; found = descriptor.next_impl()) {
    if (!wanted || algorithm_of(descriptor) == *wanted) return name_of(algorithm_of(descriptor));
  }
  op.refuse_algorithm("oneDNN", x);
}

/// Winograd's transforms pay only over enough channels and pixels, and its weights are 16 / 9 as large. For the
/// weight's gradient it wins on any image, but there each thread needs tiles of 2 x 2 pixels, and sums of that size, of
/// its own.
bool prefers_winograd(const Convolution& op, const Operands& operands, std::int64_t threads) {
  if (op.settings.algorithm) return op.settings.algorithm == ConvolutionAlgorithm::winograd;
  const auto [x, weight, y] = op.arrange(operands.inputs, operands.outputs);
  const auto [narrow, wide] = std::minmax(x.shape.back(), y.shape.back());
  if (!stops_at_avx2() || narrow < 32 || wide > 256) return false;
  const std::int64_t tiles = y.shape[0] * divide_up(y.shape[1], 2) * divide_up(y.shape[2], 2);
  if (op.result == Result::weight) return tiles >= 16 * threads && threads * narrow * wide <= 4L * 256 * 256;
  return tiles >= 128 && std::min(y.shape[1], y.shape[2]) >= 6;
}

}  // namespace

// Images stay channels-last, which oneDNN's fastest kernels take as they are. Weights are small, and are reordered to
// whatever layout it prefers.
Kernel convolution(const Convolution& op, const Operands& operands, Context& context) {
  if (lacks_bf16_for(operands))
    return in_f32(operands, context, [&](const Operands& wide) { return convolution(op, wide, context); });
  if (fits_winograd(op, operands) && prefers_winograd(op, operands, context.threads()))
    return winograd(op, operands, context);
  Primitives primitives(context);
  const auto [x, plain_weight, y] =
      op.arrange(places(operands.inputs, Place::In::inputs), places(operands.outputs, Place::In::outputs));
  const Place weight = in_groups(plain_weight, op.settings.groups);
  const dnnl::memory::desc any_weight(weight.layout.get_dims(), weight.layout.get_data_type(),
                                      dnnl::memory::format_tag::any);
  const Shape& strides = op.settings.stride;
  const Shape& padding = op.settings.padding;
  Shape gaps = op.settings.dilation;
  for (std::int64_t& gap : gaps) --gap;
  const auto kind = op.settings.algorithm == ConvolutionAlgorithm::winograd ? dnnl::algorithm::convolution_winograd
                                                                            : dnnl::algorithm::convolution_direct;
  std::string_view algorithm;
  const auto select = [&](dnnl::primitive_desc& descriptor) {
    algorithm = select_algorithm(descriptor, op, op.arrange(operands.inputs, operands.outputs)[0]);
  };

  dnnl::convolution_forward::primitive_desc forward(engine(), dnnl::prop_kind::forward_training, kind, x.layout,
                                                    any_weight, y.layout, strides, gaps, padding, padding,
                                                    planned_scratch(), true);
  if (op.result == Result::y || !forward) select(forward);
  if (op.result == Result::y) {
    primitives.append(forward, {{DNNL_ARG_SRC, x},
                                {DNNL_ARG_WEIGHTS, primitives.in_layout(weight, forward.weights_desc())},
                                {DNNL_ARG_DST, y}});
  } else if (op.result == Result::x) {
    dnnl::convolution_backward_data::primitive_desc backward(engine(), kind, x.layout, any_weight, y.layout, strides,
                                                             gaps, padding, padding, forward, planned_scratch(), true);
    select(backward);
    primitives.append(backward, {{DNNL_ARG_DIFF_SRC, x},
                                 {DNNL_ARG_WEIGHTS, primitives.in_layout(weight, backward.weights_desc())},
                                 {DNNL_ARG_DIFF_DST, y}});
  } else {
    dnnl::convolution_backward_weights::primitive_desc backward(engine(), kind, x.layout, any_weight, y.layout, strides,
                                                                gaps, padding, padding, forward, planned_scratch(),
                                                                true);
    select(backward);
    const Place preferred = primitives.temporary(backward.diff_weights_desc());
    primitives.append(backward, {{DNNL_ARG_SRC, x}, {DNNL_ARG_DIFF_WEIGHTS, preferred}, {DNNL_ARG_DIFF_DST, y}});
    primitives.reorder(preferred, weight);
  }
  Kernel kernel = std::move(primitives).finish();
  kernel.algorithm = algorithm;
  return kernel;
}

}  // namespace troupe::cpu
