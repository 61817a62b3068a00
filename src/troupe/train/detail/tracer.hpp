#pragma once

#include "troupe/graph/detail/program.hpp"
#include "troupe/train/detail/forward_pass.hpp"

namespace troupe::detail {

/// Makes the programs of a replica, over the slots of layout.hpp. It runs none and allocates no parameters.
class Tracer {
 public:
  Tracer(std::shared_ptr<const Recipe> recipe, const Job& job, Device device);

  const Layout& layout() const { return layout_; }
  Device device() const { return device_; }
  std::size_t figures() const { return recipe_->figures.size(); }
  std::uint64_t seed() const { return job_.seed; }
  bool has_compute_copy() const { return device_.default_float == DType::bf16; }

  /// Of the trained parameters and the optimizer's state. In bf16, the parameters are their own compute copy.
  DType state_dtype() const { return recipe_->state_dtype; }

  /// Writes the values that an entry starts from to `results`.
  Program initialize(const Layout::Entry& entry, DType dtype) const;

  /// Makes the compute copy of the first floats of the state follow them.
  Program refresh_compute_copy(std::int64_t count) const;

  /// Writes the gradient buffer of a micro-batch, or adds to it.
  Program accumulate(const BatchSize& size, bool add) const;

  Program add_gradients() const;

  /// Fills in the scalars from the gradient buffer.
  Program measure() const;

  /// The same in two halves, with the same bytes, between which `squares` is added over all workers. The first is for
  /// one shard, which `gradient` is bound to.
  Program square(Range shard) const;
  Program measure_from_squares() const;

  /// For slots that hold the trained parameters of `held`, from its beginning on.
  Program update(Range range, Range held) const;

  struct Evaluation {
    Program program;
    std::vector<std::vector<TensorType>> types;  ///< Of what each metric writes to `results`, one after another.
    std::size_t bytes = 0;
  };
  Evaluation evaluate(const BatchSize& size) const;

  /// The program of assignments that read the weights. The budget is that of `optimize`.
  Program finish(std::span<const Assignment> assignments, std::size_t budget = 0) const;

 private:
  Tensor squares_of_blocks(std::int64_t count) const;
  Program measure_with(const Tensor& squares) const;
  void update_parameters(std::vector<Assignment>& assignments, Range range, Range held, const Tensor& finite) const;
  void add_compute_copy(std::vector<Assignment>& assignments, int slot, std::int64_t offset,
                        const Tensor& values) const;
  Tensor averaged(const Tensor& average, const Tensor& latest) const;
  Tensor total(std::int64_t number) const;
  Tensor floats(int slot, std::int64_t offset, Shape shape) const;
  Tensor scalar(std::size_t byte_offset, DType dtype = DType::f32) const;

  std::shared_ptr<const Recipe> recipe_;
  Job job_;
  Device device_;
  Layout layout_;
};

}  // namespace troupe::detail
