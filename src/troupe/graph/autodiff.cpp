#include "troupe/graph/autodiff.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "troupe/core/error.hpp"
#include "troupe/graph/detail/eager.hpp"
#include "troupe/graph/detail/trace.hpp"
#include "troupe/ops/creation.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/elementwise.hpp"

namespace troupe {
namespace detail {
namespace {

struct Detach final : ViewOp {
  std::string name() const override { return "detach"; }
  std::optional<View> view(const View& input, int /*output*/) const override { return input; }
};

/// One walk from a loss back to the inputs that it is differentiated by.
class BackwardPass {
 public:
  BackwardPass(const Tensor& loss, const std::vector<Tensor>& inputs) {
    const auto nodes = ancestors({&loss, 1}, false);
    for (const Tensor& input : inputs) relevant_.insert(&node_of(input));
    for (const auto& node : nodes) {
      if (passes_gradient(*node)) relevant_.insert(node.get());
    }
    add(loss, ones(loss.shape(), {.device = loss.device(), .dtype = loss.dtype()}));
    std::for_each(nodes.rbegin(), nodes.rend(), [&](const auto& node) { propagate(node); });
  }

  Tensor gradient_of(const Tensor& tensor) const {
    const auto found = gradients_.find(&node_of(tensor));
    return found == gradients_.end() ? Tensor() : found->second[output_of(tensor)];
  }

 private:
  bool needs_gradient(const Tensor& tensor) const {
    return is_floating(tensor.dtype()) && relevant_.contains(&node_of(tensor));
  }

  bool passes_gradient(const Node& node) const {
    return as<Detach>(node.op) == nullptr &&
           std::ranges::any_of(node.inputs, [&](const Tensor& input) { return needs_gradient(input); });
  }

  void add(const Tensor& tensor, const Tensor& gradient) {
    ensure(gradient.shape() == tensor.shape(), "a gradient has the shape of its tensor");
    std::vector<Tensor>& sums = gradients_[&node_of(tensor)];
    sums.resize(node_of(tensor).types.size());
    Tensor& sum = sums[output_of(tensor)];
    sum = sum.defined() ? sum + cast(gradient, tensor.dtype()) : cast(gradient, tensor.dtype());
  }

  void propagate(const std::shared_ptr<Node>& node) {
    const auto found = gradients_.find(node.get());
    if (found == gradients_.end() || !passes_gradient(*node)) return;
    if (std::ranges::all_of(node->types, [](const TensorType& type) { return type.size() == 0; })) {
      for (const Tensor& input : node->inputs) {  // So no rule, and no kernel of one, meets an empty result.
        if (needs_gradient(input)) add(input, fill(input, 0));
      }
      return;
    }

    std::vector<Tensor> outputs;
    outputs.reserve(node->types.size());
    for (int i = 0; i < std::ssize(node->types); ++i) {
      outputs.push_back(recomputed(TensorAccess::make(node, i), node->region));
    }
    const std::vector<Tensor> results = node->op->gradient({node_of(outputs.front()).inputs, outputs, found->second});
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (results[i].defined() && needs_gradient(node->inputs[i])) add(node->inputs[i], results[i]);
    }
  }

  /// A twin of a tensor from inside a checkpoint. It is made now, so a plan runs it now, and the original can die
  /// early.
  Tensor recomputed(const Tensor& tensor, std::uint64_t region) {
    // Undefined for a tensor that has no twin yet.
    const auto twin_of = [&](const Tensor& original) {
      const Node& node = node_of(original);
      if (region == 0 || node.region != region || node.inputs.empty()) return original;
      const auto found = twins_.find(&node);
      return found == twins_.end() ? Tensor() : found->second[output_of(original)];
    };
    // Depth first, on a stack of its own: a block may be an unrolled sequence of any length.
    std::vector<std::pair<const Node*, std::vector<Tensor>>> open;
    if (!twin_of(tensor).defined()) open.emplace_back(&node_of(tensor), std::vector<Tensor>());
    while (!open.empty()) {
      auto& [node, inputs] = open.back();
      if (inputs.size() == node->inputs.size()) {
        twins_[node] = apply(node->op, std::move(inputs), node->types);
        open.pop_back();
      } else if (const Tensor& next = node->inputs[inputs.size()]; twin_of(next).defined()) {
        inputs.push_back(twin_of(next));
      } else {
        open.emplace_back(&node_of(next), std::vector<Tensor>());
      }
    }
    return twin_of(tensor);
  }

  std::unordered_set<const Node*> relevant_;
  std::unordered_map<const Node*, std::vector<Tensor>> gradients_;
  std::unordered_map<const Node*, std::vector<Tensor>> twins_;
};

}  // namespace
}  // namespace detail

std::vector<Tensor> gradients(const Tensor& loss, const std::vector<Tensor>& inputs) {
  detail::expect(loss.size() == 1 && is_floating(loss.dtype()), "gradients", "a floating-point scalar", {loss});
  const detail::BackwardPass pass(loss, inputs);
  std::vector<Tensor> results;
  results.reserve(inputs.size());
  for (const Tensor& input : inputs) results.push_back(pass.gradient_of(input));
  return results;
}

Tensor detach(const Tensor& x) {
  if (detail::Trace::current() != nullptr) return detail::apply(detail::Detach(), {x}, x.type());
  detail::evaluate({&x, 1});
  return detail::leaf(detail::value_of(x), x.type(), x.device());
}

Tensor checkpoint(const std::function<Tensor()>& block) {
  const detail::RecomputedRegion region;
  return block();
}

}  // namespace troupe
