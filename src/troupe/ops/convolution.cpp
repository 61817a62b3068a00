#include "troupe/ops/convolution.hpp"

#include <algorithm>

#include "troupe/graph/detail/backend.hpp"
#include "troupe/ops/creation.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/convolution.hpp"
#include "troupe/ops/detail/shaping.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/indexing.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe {
namespace detail {
namespace {

using Result = Convolution::Result;

constexpr std::array algorithms{ConvolutionAlgorithm::direct, ConvolutionAlgorithm::gemm,
                                ConvolutionAlgorithm::winograd, ConvolutionAlgorithm::fft};

std::string name_for(int dims) { return "conv" + std::to_string(dims) + "d"; }

void expect_operands(const std::string& op, const Tensor& x, const Tensor& weight, const ConvolutionOptions& options) {
  expect(options.groups >= 1, op, "at least one group");
  expect(is_floating(x.dtype()) && weight.rank() == x.rank() && weight.size() > 0 &&
             weight.size(0) % options.groups == 0 &&
             (options.transposed ? x.size(1) == weight.size(0)
                                 : x.size(1) % options.groups == 0 && x.size(1) / options.groups == weight.size(1)),
         op,
         std::string("floating-point x[batch, in, ...] and weight") +
             (options.transposed ? "[in, out / groups, ...]" : "[out, in / groups, ...]") +
             " of its rank, not empty, in " + std::to_string(options.groups) + " equal groups",
         {x, weight});
}

/// The convolution without its bias. The result has its channels last, and at least two spatial dimensions.
Tensor convolve(const Tensor& x, const Tensor& weight, const ConvolutionOptions& options) {
  expect(x.rank() >= 3 && x.rank() <= 5, "convolution", "x[batch, in, ...] with one to three spatial dimensions", {x});
  const int dims = x.rank() - 2;
  const std::string op = name_for(dims);
  expect_operands(op, x, weight, options);
  ConvolutionSettings settings{.stride = resolve_sizes(op, "a stride", options.stride, dims, 1),
                               .padding = resolve_sizes(op, "padding", options.padding, dims, 0),
                               .dilation = resolve_sizes(op, "a dilation", options.dilation, dims, 1),
                               .groups = options.groups,
                               .algorithm = options.algorithm};
  const Shape extra = resolve_sizes(op, "output padding", options.output_padding, dims, 0);
  const bool same = options.padding.keeps_size;
  expect(!same || (!options.transposed && settings.stride == Shape(dims, 1)), op,
         "`same` padding only at a stride of 1, and not transposed");

  Shape shape{x.size(0)};
  Shape uneven{0, 0};  // What the libraries, which pad both sides alike, need added to x first.
  for (int d = 0; d < dims; ++d) {
    const std::int64_t size = x.size(d + 2);
    const std::int64_t stride = settings.stride[d];
    const std::int64_t window = (settings.dilation[d] * (weight.size(d + 2) - 1)) + 1;
    expect(extra[d] < (options.transposed ? std::max(stride, settings.dilation[d]) : 1), op,
           "output padding only if transposed, and less than the stride or the dilation");
    if (same) settings.padding[d] = (window - 1) / 2;
    const std::int64_t added = same ? (window - 1) % 2 : extra[d] / stride;
    shape.push_back(options.transposed ? ((size - 1) * stride) + window - (2 * settings.padding[d]) + extra[d]
                                       : window_places(size + added, window, stride, settings.padding[d]));
    expect(
        size > 0 && shape.back() > 0, op,
        options.transposed ? "a result that is larger than its padding" : "a padded x at least as large as the kernel",
        {x, weight});
    uneven.insert(uneven.begin() + 2, {0, added});
  }
  shape.push_back(options.transposed ? weight.size(1) * options.groups : weight.size(0));

  if (!options.transposed) {
    if (const Tensor y = convolution_in_blocks(x, cast(weight, x.dtype()), settings, shape); y.defined()) return y;
  }
  std::vector inputs{pad(channels_last(x), uneven), channels_last(cast(weight, x.dtype()))};
  if (dims == 1) {
    for (Tensor& input : inputs) input = unsqueeze(input, 1);
    for (Shape* sizes : {&settings.stride, &settings.dilation}) sizes->insert(sizes->begin(), 1);
    settings.padding.insert(settings.padding.begin(), 0);
    shape.insert(shape.begin() + 1, 1);
  }
  if (options.transposed) std::swap(inputs[0], inputs[1]);
  return apply(Convolution(options.transposed ? Result::x : Result::y, settings), inputs, {x.dtype(), shape});
}

/// The algorithm with which a back end computes one of x, weight and y from the others, if it can.
std::optional<ConvolutionAlgorithm> algorithm_of(Backend& backend, const Convolution& op,
                                                 const std::array<Tensor, 3>& tensors) {
  Operands operands;
  for (int i = 0; i < 3; ++i) {
    (i == static_cast<int>(op.result) ? operands.outputs : operands.inputs).push_back(View::dense(tensors[i].type()));
  }
  try {
    return *std::ranges::find(algorithms, backend.compile(op, operands).algorithm,
                              [](ConvolutionAlgorithm algorithm) { return name_of(algorithm); });
  } catch (const InputError&) {
    return std::nullopt;
  }
}

Tensor convolution_of(int dims, const Tensor& x, const Tensor& weight, const Tensor& bias,
                      const ConvolutionOptions& options) {
  expect(x.rank() == dims + 2, name_for(dims), "x[batch, in, ...] with " + std::to_string(dims) + " spatial dimensions",
         {x});
  return convolution(x, weight, bias, options);
}

}  // namespace

std::string Convolution::name() const {
  return name_for(static_cast<int>(settings.stride.size())) + (result == Result::y   ? ""
                                                               : result == Result::x ? "_input_gradient"
                                                                                     : "_weight_gradient");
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
    gradients.insert(gradients.begin(), apply(Convolution(wanted, settings), std::move(others), tensors[index].type()));
  }
  return gradients;
}

double Convolution::flops(std::span<const View> inputs, std::span<const View> outputs) const {
  const auto [x, weight, y] = arrange(inputs, outputs);
  return 2 * static_cast<double>(y.size()) * static_cast<double>(element_count(std::span(weight.shape).subspan(1)));
}

View Convolution::channels_second(const View& view) {
  View result = View::dense(view.type());
  result.offset = view.offset;
  for (Shape* sizes : {&result.shape, &result.strides}) std::rotate(sizes->begin() + 1, sizes->end() - 1, sizes->end());
  return result;
}

void Convolution::refuse_algorithm(std::string_view library, const View& x) const {
  throw InputError(name() + ": the algorithm " + std::string(name_of(*settings.algorithm)) + " is unsupported by " +
                   std::string(library) + " for " + to_string(channels_second(x).type()) +
                   " with these options; `convolution_support` lists those that it has");
}

}  // namespace detail

std::string_view name_of(ConvolutionAlgorithm algorithm) {
  constexpr std::string_view names[] = {"direct", "gemm", "winograd", "fft"};
  return names[static_cast<std::size_t>(algorithm)];
}

Tensor convolution(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvolutionOptions& options) {
  Tensor y = detail::convolve(x, weight, options);
  if (x.rank() == 3) y = squeeze(y, 1);
  detail::expect(!bias.defined() || bias.shape() == Shape{y.size(-1)}, detail::name_for(x.rank() - 2),
                 "a weight and a bias for each of its output channels", {weight, bias});
  return detail::channels_first(bias.defined() ? y + cast(bias, x.dtype()) : y);
}

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvolutionOptions& options) {
  return detail::convolution_of(1, x, weight, bias, options);
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvolutionOptions& options) {
  return detail::convolution_of(2, x, weight, bias, options);
}

Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvolutionOptions& options) {
  return detail::convolution_of(3, x, weight, bias, options);
}

Tensor separable_convolution(const Tensor& x, const Tensor& depthwise, const Tensor& pointwise, const Tensor& bias,
                             const ConvolutionOptions& options) {
  detail::expect(x.rank() >= 3 && pointwise.rank() >= 3 && pointwise.size() == pointwise.size(0) * pointwise.size(1),
                 "separable_convolution", "x[batch, in, ...] and pointwise[out, in * multiplier, 1, ...]",
                 {x, pointwise});
  ConvolutionOptions each_channel = options;
  each_channel.groups = x.size(1);
  return convolution(convolution(x, depthwise, {}, each_channel), pointwise, bias, {.algorithm = options.algorithm});
}

ConvolutionSupport convolution_support(const Tensor& x, const Tensor& weight, const ConvolutionOptions& options) {
  using detail::Result;
  const Tensor y = detail::convolve(x, weight, options);
  detail::expect(x.size() > 0, "convolution_support", "a batch that is not empty", {x});
  const auto& forward = *detail::made_by<detail::Convolution>(y);
  const auto tensors = forward.arrange(detail::node_of(y).inputs, std::vector{y});
  const auto backend = detail::make_backend(x.device(), {.threads = allowed_cores()});
  const auto ask = [&](Result result) {
    detail::Convolution op(result, forward.settings);
    ConvolutionSupport::Pass pass{.chosen = detail::algorithm_of(*backend, op, tensors)};
    for (const ConvolutionAlgorithm algorithm : detail::algorithms) {
      op.settings.algorithm = algorithm;
      if (detail::algorithm_of(*backend, op, tensors)) pass.algorithms.push_back(algorithm);
    }
    return pass;
  };
  return {ask(forward.result), ask(options.transposed ? Result::y : Result::x), ask(Result::weight)};
}

}  // namespace troupe
