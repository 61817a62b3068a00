#pragma once

#include <optional>

#include "troupe/graph/tensor.hpp"
#include "troupe/ops/sizes.hpp"

namespace troupe {

/// Zeros on each side.
struct Padding : Sizes {
  using Sizes::Sizes;
  bool keeps_size = false;

  static Padding valid() { return 0; }

  /// As many as keep the size at a stride of 1; an odd one goes to the end.
  static Padding same() {
    Padding padding = 0;
    padding.keeps_size = true;
    return padding;
  }
};

enum class ConvolutionAlgorithm : std::uint8_t { direct, gemm, winograd, fft };

std::string_view name_of(ConvolutionAlgorithm algorithm);

struct ConvolutionOptions {
  Sizes stride = 1;
  Padding padding = 0;
  Sizes dilation = 1;
  std::int64_t groups = 1;  ///< As many as input channels make it depthwise.
  bool transposed = false;
  Sizes output_padding = 0;  ///< If transposed: added to the end of the result. Less than the stride or the dilation.

  /// For the value and both gradients. Where a back end lacks it, running the op is an InputError.
  std::optional<ConvolutionAlgorithm> algorithm;
};

/// Convolves x[batch, in, ...], of one to three spatial dimensions, with weight[out, in / groups, ...] and adds
/// bias[out], if there is one, in the dtype of x. If it is transposed, the weight is [in, out / groups, ...].
Tensor convolution(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                   const ConvolutionOptions& options = {});

/// The same, for just so many spatial dimensions.
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const ConvolutionOptions& options = {});
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const ConvolutionOptions& options = {});
Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const ConvolutionOptions& options = {});

/// Convolves each channel with depthwise[in * multiplier, 1, ...] as the options say, then mixes the channels with
/// pointwise[out, in * multiplier, 1, ...] and adds the bias.
Tensor separable_convolution(const Tensor& x, const Tensor& depthwise, const Tensor& pointwise, const Tensor& bias = {},
                             const ConvolutionOptions& options = {});

/// What a back end offers for each pass of one convolution.
struct ConvolutionSupport {
  struct Pass {
    std::vector<ConvolutionAlgorithm> algorithms;
    std::optional<ConvolutionAlgorithm> chosen;  ///< With these options. None if it cannot run them.
  };
  Pass value;
  Pass input_gradient;
  Pass weight_gradient;
};

/// Asks the back end of x's device, and reads no values. A GPU may time its candidates, as a job without `exact` does.
ConvolutionSupport convolution_support(const Tensor& x, const Tensor& weight, const ConvolutionOptions& options = {});

}  // namespace troupe
