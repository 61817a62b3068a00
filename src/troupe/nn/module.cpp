#include "troupe/nn/module.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/error.hpp"
#include "troupe/graph/autodiff.hpp"
#include "troupe/graph/detail/trace.hpp"
#include "troupe/nn/detail/variable.hpp"
#include "troupe/ops/elementwise.hpp"

namespace troupe {
namespace detail {

std::shared_ptr<Variable> ModuleAccess::add_variable(const nn::Module& owner, const std::string& name, Shape shape,
                                                     nn::Init init) {
  Tree& tree = *owner.node_->tree;
  const std::string path = owner.node_->prefix + name;
  if (std::ranges::any_of(tree.variables, [&](const auto& other) { return other->path == path; })) {
    throw InputError(fmt::format("a model has two tensors named \"{}\"; give each layer a name of its own", path));
  }
  element_count(shape);
  const auto variable = std::make_shared<Variable>(Variable{tree.settings, path, std::move(shape), init});
  variable->tree = owner.node_->tree;
  return tree.variables.emplace_back(variable);
}

void ModuleAccess::remove(const nn::Module& owner, const std::shared_ptr<Variable>& variable) {
  std::erase(owner.node_->tree->variables, variable);
}

std::map<std::string, std::shared_ptr<Variable>> ModuleAccess::variables(const nn::Module& module) {
  const std::string& prefix = module.node_->prefix;
  std::map<std::string, std::shared_ptr<Variable>> found;
  for (const auto& variable : module.node_->tree->variables) {
    if (variable->path.starts_with(prefix)) found[variable->path.substr(prefix.size())] = variable;
  }
  return found;
}

void expect_state(const NamedTensors& state, const std::map<std::string, TensorType>& expected, std::string_view what) {
  for (const auto& [name, type] : expected) {
    const auto found = state.find(name);
    if (found == state.end()) throw InputError(fmt::format("the {}'s state lacks \"{}\"", what, name));
    if (found->second.type() != type) {
      throw InputError(fmt::format("\"{}\" is {} in the {}'s state, expected {}", name, to_string(found->second.type()),
                                   what, to_string(type)));
    }
  }
  for (const auto& [name, tensor] : state) {
    if (!expected.contains(name))
      throw InputError(fmt::format("the {0}'s state holds \"{1}\", which this {0} lacks", what, name));
  }
}

}  // namespace detail

namespace nn {

using detail::ModuleAccess;

Module::Module() : node_(std::make_shared<detail::ModuleNode>(detail::ModuleNode{std::make_shared<detail::Tree>()})) {}

Module::Module(const Module& parent, const std::string& name)
    : node_(std::make_shared<detail::ModuleNode>(*parent.node_)) {
  if (!name.empty()) node_->prefix += name + ".";
}

std::map<std::string, Parameter> Module::parameters() const {
  std::map<std::string, Parameter> found;
  for (const auto& [name, variable] : ModuleAccess::variables(*this)) {
    if (!variable->momentum) found[name].variable_ = variable;
  }
  return found;
}

NamedTensors Module::state() const {
  NamedTensors state;
  for (const auto& [name, variable] : ModuleAccess::variables(*this)) state[name] = variable->value().read();
  return state;
}

void Module::load_state(const NamedTensors& state) const {
  const auto variables = ModuleAccess::variables(*this);
  std::map<std::string, TensorType> expected;
  for (const auto& [name, variable] : variables) {
    const bool is_bf16 = state.contains(name) && state.at(name).type().dtype == DType::bf16;
    expected[name] = {is_bf16 ? DType::bf16 : DType::f32, variable->shape};
  }
  detail::expect_state(state, expected, "model");
  for (const auto& [name, variable] : variables) {
    const Tensor values(state.at(name), variable->settings->device);
    variable->give(values.dtype() == DType::f32 ? values : detach(cast(values, DType::f32)));
  }
}

void Module::to(Device device) const {
  describe(device);
  node_->tree->settings->device = device;
  for (const auto& variable : node_->tree->variables) {
    for (Tensor* const values : {&variable->given, &variable->drawn}) {
      if (values->defined()) *values = values->to(device);
    }
    if (variable->quantized) variable->quantized = variable->quantized->to(device);
  }
}

void Module::reset(std::uint64_t seed) const {
  node_->tree->settings->seed = seed;
  for (const auto& variable : node_->tree->variables) variable->give({});
}

void Module::train(bool training) const { node_->tree->settings->training = training; }

bool Module::training() const {
  const std::string& prefix = node_->prefix;
  const auto is_own_and_frozen = [&](const std::shared_ptr<detail::Variable>& variable) {
    return variable->momentum && variable->path.starts_with(prefix) &&
           variable->path.find('.', prefix.size()) == std::string::npos && variable->is_frozen_statistic();
  };
  if (std::ranges::any_of(node_->tree->variables, is_own_and_frozen)) return false;
  const detail::Trace* const trace = detail::Trace::current();
  return trace != nullptr ? trace->training : node_->tree->settings->training;
}

}  // namespace nn
}  // namespace troupe
