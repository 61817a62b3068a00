#include <fmt/ranges.h>

#include "backends/cuda/cudnn.hpp"
#include "backends/cuda/matmul.hpp"

namespace troupe::cuda {
namespace {

/// cuDNN has an operation, with attributes of its own, for each of the three tensors.
struct Direction {
  cudnnBackendDescriptorType_t operation;
  cudnnBackendAttributeName_t x, weight, y, settings, alpha, beta;
};

constexpr Direction directions[] = {
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
};

std::vector<Descriptor> describe_images(const std::vector<View>& views, std::int64_t first_id) {
  std::vector<Descriptor> tensors;
  tensors.reserve(views.size());
  for (const View& view : views) {
    tensors.push_back(describe_tensor(Convolution::channels_second(view), first_id + std::ssize(tensors)));
  }
  return tensors;
}

/// cuDNN takes the number of groups from the channels of x and of the weight.
Descriptor describe_operation(const Convolution& op, const Operands& operands) {
  Descriptor settings(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  settings.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, Shape{std::ssize(op.settings.stride)})
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, op.settings.padding)
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, op.settings.padding)
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, op.settings.dilation)
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, op.settings.stride)
      .finalize();
  const auto [x, weight, y] = op.arrange(describe_images(operands.inputs, 0), describe_images(operands.outputs, 2));
  const Direction& direction = directions[static_cast<int>(op.result)];
  return Descriptor(direction.operation)
      .set(direction.x, x)
      .set(direction.weight, weight)
      .set(direction.y, y)
      .set(direction.settings, settings)
      .set(direction.alpha, CUDNN_TYPE_FLOAT, 1.F)
      .set(direction.beta, CUDNN_TYPE_FLOAT, 0.F)
      .finalize();
}

/// A convolution that looks at one pixel at a time is a matrix product, at which cuBLASLt is often the faster.
Candidates as_matrix_product(const Convolution& op, const Operands& operands, Context& context) {
  const Shape kernel = op.arrange(operands.inputs, operands.outputs)[1].shape;
  const auto& [stride, padding, dilation, groups, algorithm] = op.settings;
  if (element_count(kernel) > kernel.front() * kernel.back() || std::ranges::max(stride) > 1 ||
      std::ranges::max(padding) > 0 || groups > 1) {
    return {};
  }
  const auto matrix = [](const View& view) {
    return *view.reshaped({view.size() / view.shape.back(), view.shape.back()});
  };
  const auto transposed = [&](const View& view) { return matrix(view).permuted(std::array{1, 0}); };
  const View& first = operands.inputs[0];
  const View& second = operands.inputs[1];
  const View result = matrix(operands.outputs[0]);
  if (op.result == Convolution::Result::y)
    return algorithms_for(Matmul(), {{matrix(first), transposed(second)}, {result}}, context);

  // Both gradients take their factors in the other order.
  const View dy = op.result == Convolution::Result::x ? matrix(second) : transposed(second);
  Candidates candidates = algorithms_for(Matmul(), {{dy, matrix(first)}, {result}}, context);
  for (auto& candidate : candidates) {
    candidate = [product = *candidate()] {
      return Kernel{
          [=](const Addresses& at) { product.run({std::array{at.inputs[1], at.inputs[0]}, at.outputs, at.scratch}); },
          product.scratch};
    };
  }
  return candidates;
}

/// cuDNN marks its engines that use Winograd's algorithm or an FFT. It does not tell the others apart, and they count
/// as GEMM, which nearly all are.
ConvolutionAlgorithm algorithm_of(const Engine& engine) {
  if (std::ranges::count(engine.notes, CUDNN_NUMERICAL_NOTE_FFT) > 0) return ConvolutionAlgorithm::fft;
  if (std::ranges::count(engine.notes, CUDNN_NUMERICAL_NOTE_WINOGRAD) > 0) return ConvolutionAlgorithm::winograd;
  return ConvolutionAlgorithm::gemm;
}

Candidates list_candidates(const Convolution& op, const Operands& operands, Context& context) {
  const auto wanted = op.settings.algorithm;
  Candidates candidates;
  const auto offer = [&](const Candidates::value_type& build, ConvolutionAlgorithm algorithm) {
    if (wanted && algorithm != *wanted) return;
    candidates.emplace_back([=] {
      std::optional<Kernel> kernel = build();
      if (kernel) kernel->algorithm = name_of(algorithm);
      return kernel;
    });
  };
  for (const auto& product : as_matrix_product(op, operands, context)) {
    if (candidates.size() < 4) offer(product, ConvolutionAlgorithm::gemm);
  }
  for (const Engine& engine : engines_for(describe_operation(op, operands), operands.inputs[0].dtype, context)) {
    offer(engine.build, algorithm_of(engine));
  }
  if (wanted && std::ranges::none_of(candidates, [](const auto& build) { return build().has_value(); })) {
    op.refuse_algorithm("cuDNN", op.arrange(operands.inputs, operands.outputs)[0]);
  }
  return candidates;
}

}  // namespace

Kernel convolution(const Convolution& op, const Operands& operands, Context& context) {
  const auto& [stride, padding, dilation, groups, algorithm] = op.settings;
  const std::string settings = fmt::format("stride {} padding {} dilation {} by {}", stride, padding, dilation,
                                           algorithm ? name_of(*algorithm) : "any");
  return fastest(op, operands, settings, context, [&] { return list_candidates(op, operands, context); });
}

}  // namespace troupe::cuda
