#pragma once

#include "troupe/graph/detail/program.hpp"
#include "troupe/train/detail/layout.hpp"

namespace troupe::detail {

/// Traces a recipe's forward pass for a few samples on the CPU, and runs nothing: that finds what does not fit
/// together.
Output trace_example(const Recipe& recipe, std::int64_t samples, bool training);

/// Makes the programs of a replica, over the slots of layout.hpp. It runs none and allocates no parameters.
class Tracer {
 public:
  Tracer(std::shared_ptr<const Recipe> recipe, const Job& job, Device device);

  const Layout& layout() const { return layout_; }
  bool has_compute_copy() const { return device_.default_float == DType::bf16; }

  /// Gives the state its first values, but for those that a file holds.
  Program initialize() const;

  /// Makes the compute copy follow the state.
  Program refresh_compute_copy() const;

  /// Writes the gradient buffer of a micro-batch, or adds to it.
  Program accumulate(std::int64_t samples, bool add) const;

  Program add_gradients() const;

  /// Fills in the scalars from the gradient buffer.
  Program measure() const;

  /// The same in two halves, between which the scalar `squares` is added over all slices.
  Program square(Range slice) const;
  Program measure_from_squares() const;

  /// For a replica that has the moments of `slice`.
  Program update(Range range, Range slice) const;

  /// Copies a slice of the parameters to the gradient buffer, or all the others from there.
  Program publish(Range slice) const;
  Program adopt(Range slice) const;

  struct Evaluation {
    Program program;
    std::vector<std::vector<TensorType>> types;  ///< Of what each metric writes to `results`, one after another.
    std::size_t bytes = 0;
  };
  Evaluation evaluate(std::int64_t samples) const;

 private:
  Layout discover_layout() const;
  Program finish(std::span<const Assignment> assignments) const;
  Tensor squares_of(Range range) const;
  Program measure_with(const Tensor& squares) const;
  void add_compute_copy(std::vector<Assignment>& assignments, std::int64_t offset, const Tensor& values) const;
  Tensor floats(int slot, std::int64_t offset, Shape shape) const;
  Tensor scalar(std::size_t byte_offset, DType dtype = DType::f32) const;

  std::shared_ptr<const Recipe> recipe_;
  Job job_;
  Device device_;
  Layout layout_;
};

}  // namespace troupe::detail
