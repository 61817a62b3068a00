#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "troupe/graph/detail/view.hpp"
#include "troupe/graph/tensor.hpp"

namespace troupe::detail {

/// What a gradient rule is given.
struct Backward {
  std::span<const Tensor> inputs;
  std::span<const Tensor> outputs;
  std::span<const Tensor> gradients;  ///< Of the loss, for each output; undefined where none flows.
};

/// What a node computes, with its settings. Ops are immutable and shared; back ends find their kernels by type.
class Op {
 public:
  virtual ~Op() = default;

  /// For errors, profiles and lists of kernels.
  virtual std::string name() const = 0;

  /// The gradient for each input, written with ops; undefined, or left off the end, for those that have none.
  /// A gradient that nobody needs is never run, so a rule need not ask.
  virtual std::vector<Tensor> gradient(const Backward& backward) const;

  /// The multiplications and additions of a product, a convolution or attention. 0 for an op whose time goes into
  /// moving its operands.
  virtual double flops(std::span<const View> /*inputs*/, std::span<const View> /*outputs*/) const { return 0; }

  // What every back end's kernel for this op can do. The passes ask, and so need not know the op.

  /// Whether an input may be laid out like this. If not, it is copied first.
  virtual bool reads(const View& view) const { return view.contiguous(); }
  virtual bool writes(const View& view) const { return view.contiguous(); }

  /// Whether an output may lie exactly where an input does.
  virtual bool may_overwrite(int /*input*/, int /*output*/) const { return false; }

  /// How many outputs a kernel has to write; any beyond are dropped when nothing reads them.
  virtual int required_outputs(int outputs) const { return outputs; }

  /// Whether the first output may be f32 though the inputs are bf16.
  virtual bool may_widen() const { return false; }

  /// The op that also adds one more, last, input to its first output; null if there is none.
  virtual std::shared_ptr<const Op> with_addend() const { return nullptr; }
};

/// `with_addend` for an op that has a flag `addend`.
template <class T>
std::shared_ptr<const Op> adding(T op) {
  if (op.addend) return nullptr;
  op.addend = true;
  return std::make_shared<T>(op);
}

/// An op whose outputs are other ways to look at its input, and so need no kernel.
class ViewOp : public Op {
 public:
  /// Nothing if that takes a contiguous copy of the input first.
  virtual std::optional<View> view(const View& input, int output) const = 0;
};

/// Stands, in a trace, for memory that is given to the plan each time it runs.
struct Placeholder final : Op {
  int slot;
  std::int64_t offset;  ///< In elements.

  Placeholder(int slot, std::int64_t offset) : slot(slot), offset(offset) {}
  std::string name() const override { return "placeholder"; }
};

/// The op as a T, or null if it is something else.
template <class T>
const T* as(const std::shared_ptr<const Op>& op) {
  return dynamic_cast<const T*>(op.get());
}

}  // namespace troupe::detail
