#include "troupe/nn/quantization.hpp"

#include <fmt/format.h>

#include "troupe/core/detail/code_format.hpp"
#include "troupe/core/detail/patterns.hpp"
#include "troupe/core/error.hpp"
#include "troupe/graph/autodiff.hpp"
#include "troupe/nn/detail/variable.hpp"
#include "troupe/nn/fine_tuning.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/quantization.hpp"
#include "troupe/ops/reduction.hpp"

namespace troupe::nn {
namespace {

using detail::ModuleAccess;
using detail::Variable;

/// Blocks run along the inputs if they can, and else along the outputs.
Scaling scaling_of(const Variable& variable, std::int64_t block) {
  for (const int dim : {variable.output_dim == 0 ? 1 : 0, variable.output_dim}) {
    if (block == 0 || variable.shape[dim] % block != 0) continue;
    Shape sizes(variable.shape.size(), 1);
    sizes[dim] = block;
    return Scaling::per_block(sizes);
  }
  return Scaling::per_channel(variable.output_dim);
}

QuantizedTensor quantized_now(Variable& variable, CodeType type, std::int64_t block) {
  const QuantizedTensor lazy = quantize(variable.value(), type, scaling_of(variable, block));
  const Tensor scales = detach(lazy.scales());
  if (all(isfinite(scales)).item() == 0) {
    throw InputError(fmt::format("\"{}\" holds a value that is not finite, and cannot be quantized", variable.path));
  }
  return {type, lazy.shape(), detach(lazy.codes()), scales};
}

void give_quantized(Variable& variable, const QuantizedTensor& values) {
  variable.quantized = values;
  variable.given = variable.drawn = {};
  variable.forget_stored();
}

}  // namespace

void quantize(const Module& module, const QuantizeOptions& options) {
  const std::int64_t block = options.block.value_or(detail::format_of(options.type).bits < 8 ? 32 : 0);
  if (block < 0) throw InputError(fmt::format("a block has {} elements, expected 0 or more", block));
  detail::select_names(options.keep, detail::names_in(module.parameters()), "keep");
  merge_lora(module);

  const auto variables = ModuleAccess::variables(module);
  std::map<std::string, QuantizedTensor> made;
  for (const auto& [name, variable] : variables) {
    if (variable->momentum || variable->shape.size() < 2 || detail::matches(options.keep, name)) continue;
    // A head multiplies an embedding's errors by the largest inputs of all: in int4, GPT-2's is of no use.
    const bool finer = variable->is_embedding && options.type != CodeType::int8;
    made.emplace(name, quantized_now(*variable, finer ? CodeType::int8 : options.type, finer ? 0 : block));
  }
  if (made.empty()) throw InputError("there is nothing to quantize: no parameter of two or more dimensions is left");
  for (const auto& [name, values] : made) give_quantized(*variables.at(name), values);
}

QuantizedState quantized_state(const Module& module) {
  QuantizedState state;
  for (const auto& [name, variable] : ModuleAccess::variables(module)) {
    if (variable->quantized) {
      state.quantized[name] = variable->quantized->read();
    } else {
      state.plain[name] = variable->value().read();
    }
  }
  return state;
}

void load_quantized(const Module& module, const QuantizedState& state) {
  const auto variables = ModuleAccess::variables(module);
  for (const auto& [name, values] : state.quantized) {
    values.check();
    if (!variables.contains(name) || variables.at(name)->shape != values.shape) {
      throw InputError(
          fmt::format("the model's state holds \"{}\" {}, which this model lacks", name, to_string(values.shape)));
    }
  }
  std::map<std::string, TensorType> plain;
  for (const auto& [name, variable] : variables) {
    if (!state.quantized.contains(name)) plain[name] = {DType::f32, variable->shape};
  }
  detail::expect_state(state.plain, plain, "model");

  for (const auto& [name, variable] : variables) {
    const Device device = variable->settings->device;
    if (plain.contains(name)) {
      variable->give(Tensor(state.plain.at(name), device));
    } else {
      give_quantized(*variable, QuantizedTensor(state.quantized.at(name), device));
    }
  }
}

}  // namespace troupe::nn
