#include "troupe/nn/parameter.hpp"

#include <fmt/format.h>

#include "troupe/core/detail/edition.hpp"
#include "troupe/core/error.hpp"
#include "troupe/graph/autodiff.hpp"
#include "troupe/graph/detail/trace.hpp"
#include "troupe/nn/detail/reference.hpp"
#include "troupe/nn/detail/variable.hpp"
#include "troupe/ops/creation.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/quantized_weight.hpp"
#include "troupe/ops/detail/random.hpp"
#include "troupe/ops/detail/weight_products.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe {
namespace detail {

Tensor Variable::initial(std::uint64_t seed, Device device) const {
  if (given.defined()) return given.to(device);
  if (quantized) return dequantize(quantized->to(device));
  if (stored) return Tensor(stored(), device);
  if (init.kind == nn::Init::Kind::constant) return full(shape, init.scale, {device, DType::f32});
  const std::uint64_t key = derive(derive(seed, "parameters"), copy_of.empty() ? path : copy_of);
  if (init.kind == nn::Init::Kind::normal) return keyed_random(Random::Kind::normal, shape, key, device) * init.scale;
  return (keyed_random(Random::Kind::uniform, shape, key, device) - 0.5) * (2 * init.scale);
}

bool Variable::is_frozen_statistic() const {
  const auto all = tree.lock();
  if (!momentum || !all || is_first_edition()) return false;
  if (frozen) return true;
  const std::string layer = path.substr(0, path.rfind('.') + 1);
  bool has_parameter = false;
  for (const auto& other : all->variables) {
    if (other->momentum || !other->path.starts_with(layer)) continue;
    if (!other->frozen) return false;
    has_parameter = true;
  }
  return has_parameter;
}

Tensor Adapter::added_to(const Tensor& matrix, const Tensor& of_a, const Tensor& of_b, bool training) const {
  AdaptedWeight settings;
  settings.scale = scale;
  settings.dropout = training ? dropout : 0;
  return transposed ? with_adapter(matrix, transpose(of_a, 0, 1), transpose(of_b, 0, 1), settings)
                    : with_adapter(matrix, of_b, of_a, settings);
}

Tensor Variable::adapted_value() {
  if (!adapter) return value();
  Adapter applied = *adapter;
  if (AsReference::is_active() && !adapter->is_loaded) {
    if (value().device().default_float == DType::f32) return value();
    applied.scale = 0;  // In bf16 the reference needs the same kernels, to round as the model does.
  }
  const bool training = Trace::current() != nullptr ? Trace::current()->training : settings->training;
  return applied.added_to(value(), applied.a->value(), applied.b->value(), training);
}

Tensor Variable::value() {
  if (reference && AsReference::is_active()) return reference->value();
  if (Trace* const trace = Trace::current()) {
    const auto found = trace->bound.find(this);
    if (found != trace->bound.end()) {
      const Tensor values = cast(found->second, DType::f32);  // A frozen one may be kept in bf16.
      return trace->parameters_are_fixed ? detach(values) : values;
    }
    if (quantized) return trace->bound[this] = as_weight(quantized->to(trace->counters.device()));
    throw InputError(fmt::format("\"{}\" is used in a training step, but is not part of the task's model", path));
  }
  if (quantized) return as_weight(*quantized);
  if (given.defined()) return given;
  if (!drawn.defined()) drawn = detach(initial(settings->seed, settings->device));
  return drawn;
}

namespace {

Variable& variable_of(const std::shared_ptr<Variable>& variable) {
  if (!variable) throw InputError("a parameter is used that its layer does not have");
  return *variable;
}

void set_values(Variable& variable, const Tensor& values) {
  expect(values.shape() == variable.shape, variable.path, "values of the shape " + to_string(variable.shape), {values});
  expect(Trace::current() == nullptr, variable.path, "not to be set inside a training step");
  variable.give(detach(cast(values, DType::f32).to(variable.settings->device)));
}

}  // namespace
}  // namespace detail

namespace nn {

Parameter::Parameter(const Module& owner, const std::string& name, Shape shape, Init init)
    : variable_(detail::ModuleAccess::add_variable(owner, name, std::move(shape), init)) {}

const Shape& Parameter::shape() const { return detail::variable_of(variable_).shape; }

Tensor Parameter::value() const { return variable_ ? variable_->adapted_value() : Tensor(); }

void Parameter::set(const Tensor& values) const { detail::set_values(detail::variable_of(variable_), values); }

void Parameter::freeze(bool frozen) const { detail::variable_of(variable_).frozen = frozen; }

void Parameter::set_output_dim(int dim) const {
  const int resolved = detail::resolve_dim("set_output_dim", dim, static_cast<int>(shape().size()));
  variable_->output_dim = resolved;
}

RunningStatistic::RunningStatistic(const Module& owner, const std::string& name, Shape shape, double initial,
                                   double momentum)
    : variable_(detail::ModuleAccess::add_variable(owner, name, std::move(shape), Init::constant(initial))) {
  variable_->momentum = momentum;
}

Tensor RunningStatistic::value() const { return variable_->value(); }

void RunningStatistic::observe(const Tensor& values) const {
  const Tensor old = value();
  detail::expect(values.shape() == old.shape(), variable_->path, "values of its own shape", {old, values});
  if (variable_->is_frozen_statistic()) return;
  if (detail::Trace* const trace = detail::Trace::current()) {
    trace->observed[variable_.get()].push_back(cast(values, DType::f32));
  } else {
    detail::set_values(*variable_, old + (*variable_->momentum * (values - old)));
  }
}

}  // namespace nn
}  // namespace troupe
