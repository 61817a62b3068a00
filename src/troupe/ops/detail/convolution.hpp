#pragma once

#include <array>

#include "troupe/graph/detail/op.hpp"
#include "troupe/ops/convolution.hpp"

namespace troupe::detail {

/// With a size for each of two or three spatial dimensions.
struct ConvolutionSettings {
  Shape stride;
  Shape padding;
  Shape dilation;
  std::int64_t groups = 1;
  std::optional<ConvolutionAlgorithm> algorithm;
};

/// Ties x[n, ..., in], weight[out, ..., in / groups] and y[n, ..., out] together. Given two of them (or their
/// gradients), in that order, it computes the third. Its kernels name their algorithm.
struct Convolution final : Op {
  enum class Result : std::uint8_t { x, weight, y };

  Result result;
  ConvolutionSettings settings;

  Convolution(Result result, ConvolutionSettings settings) : result(result), settings(std::move(settings)) {}
  std::string name() const override;
  std::vector<Tensor> gradient(const Backward& backward) const override;
  double flops(std::span<const View> inputs, std::span<const View> outputs) const override;

  /// An operand with its dimensions in the order in which the libraries describe it.
  static View channels_second(const View& view);

  /// Throws the InputError for an algorithm that was asked for and is not there.
  [[noreturn]] void refuse_algorithm(std::string_view library, const View& x) const;

  /// x, weight and y, picked from a list of inputs and one of outputs.
  template <class List>
  auto arrange(const List& inputs, const List& outputs) const {
    if (result == Result::x) return std::array{outputs[0], inputs[0], inputs[1]};
    if (result == Result::weight) return std::array{inputs[0], outputs[0], inputs[1]};
    return std::array{inputs[0], inputs[1], outputs[0]};
  }
};

/// How many places a window has along one dimension; not positive if it does not fit.
constexpr std::int64_t window_places(std::int64_t size, std::int64_t window, std::int64_t stride,
                                     std::int64_t padding) {
  return size + (2 * padding) < window ? 0 : ((size + (2 * padding) - window) / stride) + 1;
}

/// The convolution of x[batch, channels, height, width] as the op gives it, with this shape, if x has so few channels
/// that it is faster in blocks of pixels. Else an undefined tensor.
Tensor convolution_in_blocks(const Tensor& x, const Tensor& weight, const ConvolutionSettings& settings,
                             const Shape& result);

}  // namespace troupe::detail
