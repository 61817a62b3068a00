#pragma once

#include "troupe/graph/detail/op.hpp"

namespace troupe::detail {

/// A block of a device's memory.
using Memory = std::shared_ptr<std::byte>;

/// One application of an op, or a leaf that holds values.
struct Node {
  std::shared_ptr<const Op> op;  ///< Null for a leaf.
  std::vector<Tensor> inputs;
  std::vector<TensorType> types;  ///< Of the outputs.
  Device device;
  std::uint64_t serial = 0;    ///< Rises with each node made. Plans run nodes in this order.
  std::uint64_t region = 0;    ///< The `checkpoint` that made it, if any.
  std::vector<Memory> values;  ///< Of each output that has been computed.

  Node() = default;
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();
};

struct TensorAccess {
  static std::shared_ptr<Node>& node(Tensor& tensor) { return tensor.node_; }
  static const std::shared_ptr<Node>& node(const Tensor& tensor) { return tensor.node_; }
  static int output(const Tensor& tensor) { return tensor.output_; }
  static Tensor make(std::shared_ptr<Node> node, int output) {
    Tensor tensor;
    tensor.node_ = std::move(node);
    tensor.output_ = output;
    return tensor;
  }
};

/// Throws for an undefined tensor.
Node& node_of(const Tensor& tensor);

inline int output_of(const Tensor& tensor) { return TensorAccess::output(tensor); }

/// The op that made this tensor, if it is a T.
template <class T>
const T* made_by(const Tensor& tensor) {
  return as<T>(node_of(tensor).op);
}

/// Adds a node on the device of its inputs, which must agree, or else on `device`.
std::vector<Tensor> apply(std::shared_ptr<const Op> op, std::vector<Tensor> inputs, std::vector<TensorType> types,
                          Device device = {});

/// As above, for an op with one output.
template <std::derived_from<Op> T>
Tensor apply(T op, std::vector<Tensor> inputs, TensorType type, Device device = {}) {
  return apply(std::make_shared<T>(std::move(op)), std::move(inputs), {std::move(type)}, device).front();
}

/// The nodes that `roots` depend on, oldest first. With `stop_at_values`, not those behind a computed tensor.
std::vector<std::shared_ptr<Node>> ancestors(std::span<const Tensor> roots, bool stop_at_values);

/// The memory of a tensor that has been computed, else null.
inline const Memory& value_of(const Tensor& tensor) { return node_of(tensor).values[output_of(tensor)]; }

/// Marks the nodes that this thread makes, while it lives, as ones to compute again for the backward pass.
class RecomputedRegion {
 public:
  RecomputedRegion();
  RecomputedRegion(const RecomputedRegion&) = delete;
  RecomputedRegion& operator=(const RecomputedRegion&) = delete;
  ~RecomputedRegion();

 private:
  std::uint64_t outer_;
};

}  // namespace troupe::detail
