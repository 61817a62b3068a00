#include "troupe/graph/detail/node.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <unordered_set>

#include "troupe/core/error.hpp"

namespace troupe::detail {
namespace {

std::atomic<std::uint64_t> next_serial = 1;
thread_local std::uint64_t current_region = 0;

}  // namespace

std::vector<Tensor> Op::gradient(const Backward& /*backward*/) const {
  throw InputError(fmt::format("{} has no gradient; detach its result to keep it out of the backward pass", name()));
}

// A long chain of nodes would overflow the stack if each destroyed the next.
Node::~Node() {
  std::vector<Tensor> dying = std::move(inputs);
  while (!dying.empty()) {
    const std::shared_ptr<Node> node = std::move(TensorAccess::node(dying.back()));
    dying.pop_back();
    if (node.use_count() == 1) {
      std::ranges::move(node->inputs, std::back_inserter(dying));
      node->inputs.clear();
    }
  }
}

Node& node_of(const Tensor& tensor) {
  if (!tensor.defined()) throw InputError("a tensor is used before it was given a value");
  return *TensorAccess::node(tensor);
}

std::vector<Tensor> apply(std::shared_ptr<const Op> op, std::vector<Tensor> inputs, std::vector<TensorType> types,
                          Device device) {
  if (!inputs.empty()) device = inputs.front().device();
  for (const Tensor& input : inputs) {
    if (input.device() != device) {
      throw InputError(fmt::format("{}: expected tensors on one device, got {} and {}", op->name(), to_string(device),
                                   to_string(input.device())));
    }
  }
  const auto node = std::make_shared<Node>();
  node->op = std::move(op);
  node->inputs = std::move(inputs);
  node->types = std::move(types);
  node->device = device;
  node->serial = next_serial++;
  node->region = current_region;
  node->values.resize(node->types.size());

  std::vector<Tensor> outputs;
  for (int i = 0; i < std::ssize(node->types); ++i) {
    element_count(node->types[i].shape);  // Refuses an impossible shape here, where the caller is still known.
    outputs.push_back(TensorAccess::make(node, i));
  }
  return outputs;
}

std::vector<std::shared_ptr<Node>> ancestors(std::span<const Tensor> roots, bool stop_at_values) {
  std::vector<std::shared_ptr<Node>> nodes;
  std::unordered_set<const Node*> seen;
  const auto visit = [&](const Tensor& tensor) {
    if (stop_at_values && value_of(tensor)) return;
    if (seen.insert(&node_of(tensor)).second) nodes.push_back(TensorAccess::node(tensor));
  };
  std::ranges::for_each(roots, visit);
  for (std::size_t next = 0; next < nodes.size();) std::ranges::for_each(nodes[next++]->inputs, visit);
  std::ranges::sort(nodes, {}, &Node::serial);
  return nodes;
}

RecomputedRegion::RecomputedRegion() : outer_(current_region) {
  if (current_region == 0) current_region = next_serial++;
}

RecomputedRegion::~RecomputedRegion() { current_region = outer_; }

}  // namespace troupe::detail
