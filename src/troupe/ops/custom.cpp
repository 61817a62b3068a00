#include "troupe/ops/detail/custom.hpp"

#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/elementwise.hpp"

namespace troupe {
namespace detail {
namespace {

/// Its first input is the value, and the others are those of the rule.
struct OwnGradient final : ViewOp {
  GradientRule rule;

  explicit OwnGradient(GradientRule rule) : rule(std::move(rule)) {}
  std::string name() const override { return "with_gradient"; }
  std::optional<View> view(const View& input, int /*output*/) const override { return input; }

  std::vector<Tensor> gradient(const Backward& backward) const override {
    const auto inputs = backward.inputs.subspan(1);
    std::vector<Tensor> found = rule({inputs, backward.outputs[0], backward.gradients[0]});
    expect(found.size() <= inputs.size(), name(), "the rule to give no more gradients than there are inputs");
    for (std::size_t i = 0; i < found.size(); ++i) {
      expect(!found[i].defined() || found[i].shape() == inputs[i].shape(), name(),
             "each input and the rule's gradient for it to have one shape", {inputs[i], found[i]});
    }
    found.insert(found.begin(), Tensor());
    return found;
  }
};

std::vector<TensorType> types_of(const std::vector<View>& views) {
  std::vector<TensorType> types;
  types.reserve(views.size());
  for (const View& view : views) types.push_back(view.type());
  return types;
}

}  // namespace

Kernel Custom::bind(Device::Kind kind, const Operands& operands, void* stream) const {
  const auto& kernel = kind == Device::Kind::cpu ? kernels.cpu : kernels.cuda;
  if (!kernel) {
    throw InputError(name() + " has no kernel for " + (kind == Device::Kind::cpu ? "the CPU" : "CUDA") +
                     "; give it one, or run it on another device");
  }
  return {[=, inputs = types_of(operands.inputs), outputs = types_of(operands.outputs)](const Addresses& at) {
            kernel({at.inputs, at.outputs, inputs, outputs, at.scratch, stream});
          },
          kernels.scratch};
}

Tensor without_gradient(const Tensor& x) {
  return with_gradient(x, {}, [](const Gradient& /*at*/) { return std::vector<Tensor>(); });
}

}  // namespace detail

std::vector<Tensor> CustomOp::operator()(std::vector<Tensor> inputs, std::vector<TensorType> outputs) const {
  detail::expect(!inputs.empty() && !outputs.empty(), name, "at least one input and one output");
  return detail::apply(std::make_shared<detail::Custom>(*this), std::move(inputs), std::move(outputs));
}

Tensor with_gradient(const Tensor& value, std::vector<Tensor> inputs, GradientRule rule) {
  detail::expect(rule != nullptr, "with_gradient", "a rule");
  inputs.insert(inputs.begin(), value);
  return detail::apply(detail::OwnGradient(std::move(rule)), std::move(inputs), value.type());
}

Tensor detail::over_nothing(const Tensor& value, std::vector<Tensor> inputs) {
  return with_gradient(value, std::move(inputs), [](const Gradient& at) {
    std::vector<Tensor> slopes;
    for (const Tensor& input : at.inputs) slopes.push_back(fill(input, 0));
    return slopes;
  });
}

}  // namespace troupe
