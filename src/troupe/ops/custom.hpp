#pragma once

// Ops of your own: kernels for what other ops cannot compute, and gradients for what they cannot differentiate.
// examples/own-op has both.

#include <functional>
#include <span>
#include <string>

#include "troupe/graph/tensor.hpp"

namespace troupe {

/// What a kernel is given. Each operand lies in the device's memory, in row-major order without gaps, and is aligned
/// only to its element's size. Outputs and scratch hold garbage, and overlap nothing else.
struct KernelCall {
  std::span<void* const> inputs;
  std::span<void* const> outputs;
  std::span<const TensorType> input_types;
  std::span<const TensorType> output_types;
  void* scratch = nullptr;
  void* stream = nullptr;  ///< On a GPU, the `cudaStream_t` to launch on.

  template <class T>
  const T* input(std::size_t i) const {
    return static_cast<const T*>(inputs[i]);
  }
  template <class T>
  T* output(std::size_t i) const {
    return static_cast<T*>(outputs[i]);
  }
};

/// A kernel writes all of its outputs, from its inputs alone, and calls no op. It is not called if nothing needs them,
/// or all are empty. Either kernel may be left out, and running the op on such a device is then an error.
struct CustomOp {
  std::string name;
  std::function<void(const KernelCall&)> cpu;

  /// Only launches work on the stream: it neither waits nor allocates. In a job it is called once, and its launches
  /// are replayed as a CUDA graph.
  std::function<void(const KernelCall&)> cuda;

  std::size_t scratch = 0;  ///< Bytes that a kernel needs while it runs.

  /// Tensors of these types, computed from at least one input. They have no gradient but by `with_gradient`.
  std::vector<Tensor> operator()(std::vector<Tensor> inputs, std::vector<TensorType> outputs) const;
};

/// What a gradient rule is given. A rule uses these rather than tensors that it has captured, which `checkpoint` would
/// have to keep in memory.
struct Gradient {
  std::span<const Tensor> inputs;
  Tensor value;
  Tensor gradient;  ///< Of the loss, with respect to the value.
};

/// Gives the gradient for each input, in its shape; undefined, or left off the end, for those that have none.
using GradientRule = std::function<std::vector<Tensor>(const Gradient&)>;

/// The same values, whose gradient goes to `inputs` by the rule, and not back along the way that they were computed.
Tensor with_gradient(const Tensor& value, std::vector<Tensor> inputs, GradientRule rule);

}  // namespace troupe
