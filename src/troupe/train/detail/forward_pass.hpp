#pragma once

#include "troupe/graph/detail/trace.hpp"
#include "troupe/train/detail/layout.hpp"

namespace troupe::detail {

Tensor placeholder(int slot, std::int64_t offset, TensorType type, Device device);

/// Has each variable of a layout, and the random counters, stand for their places in the slots.
void bind_variables(Trace& trace, const Layout& layout, Device device);

/// One run of the model's code over placeholders.
class ForwardPass {
 public:
  struct Options {
    Device device;
    BatchSize size;
    bool training = true;
  };

  ForwardPass(const Recipe& recipe, const Layout& layout, const Options& options);

  const Output& output() const { return output_; }
  Tensor value(const Layout::Entry& entry) const { return trace_.bound.at(entry.variable.get()); }
  std::vector<Tensor> gradients_of(std::span<const Layout::Entry> entries) const;

  /// What the micro-batch says of a running statistic; undefined if nothing.
  Tensor observed(const Layout::Entry& entry) const;

 private:
  Trace trace_;
  Output output_;
};

/// Traces a recipe's forward pass for a few samples on the CPU, and runs nothing: that finds what does not fit
/// together.
Output trace_example(const Recipe& recipe, std::int64_t samples, bool training, DType precision = DType::f32);

/// Traces a step, and lays the variables out by how it uses them. With `fp8`, a frozen matrix of a product in FP8 is
/// kept so.
Layout discover_layout(const Recipe& recipe, std::int64_t samples, Device device, bool fp8);

/// Traces a function of a model, and lays out all variables that it reads as frozen ones.
Layout frozen_layout(const nn::Module& model, const std::function<Tensor()>& function, Device device);

}  // namespace troupe::detail
