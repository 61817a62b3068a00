#include "troupe/nn/fine_tuning.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "troupe/core/detail/patterns.hpp"
#include "troupe/core/error.hpp"
#include "troupe/nn/detail/saved_tensors.hpp"
#include "troupe/nn/detail/variable.hpp"
#include "troupe/ops/detail/packed_weight.hpp"

namespace troupe::nn {
namespace {

using detail::adapter_name;
using detail::ModuleAccess;

detail::SavedTensors renamed(const safetensors::Weights& weights, const LoadOptions& options) {
  detail::SavedTensors tensors;
  for (const auto& saved : detail::saved_tensors(weights)) {
    const std::string& theirs = saved.first;
    const auto rule = std::ranges::find_if(options.rename, [&](const auto& r) { return theirs.starts_with(r.first); });
    const std::string ours = rule == options.rename.end() ? theirs : rule->second + theirs.substr(rule->first.size());
    if (const auto [other, is_new] = tensors.emplace(ours, saved.second); !is_new) {
      throw InputError(fmt::format(R"({}: both "{}" and "{}" would be loaded as "{}")",
                                   saved.second.entry.file.string(), other->second.name, theirs, ours));
    }
  }
  return tensors;
}

}  // namespace

void load_weights(const Module& module, const safetensors::Weights& weights, const LoadOptions& options) {
  detail::load_tensors(module, renamed(weights, options), options.fresh, options.ignore);
}

void add_lora(const Module& module, const LoraOptions& options) {
  const auto parameters = module.parameters();
  const auto variables = ModuleAccess::variables(module);
  std::vector<std::string> matrices = detail::select_names(options.match, detail::names_in(parameters), "add_lora");
  std::erase_if(matrices, [&](const std::string& name) { return parameters.at(name).shape().size() != 2; });
  if (matrices.empty()) throw InputError("LoRA adapts matrices, and none of the chosen parameters is one");
  if (options.rank < 1) throw InputError(fmt::format("LoRA's rank is {}, expected at least 1", options.rank));
  if (!(options.dropout >= 0 && options.dropout < 1)) {
    throw InputError(fmt::format("LoRA's dropout is {}, expected from 0 up to, not including, 1", options.dropout));
  }

  for (const auto& [name, parameter] : parameters) parameter.freeze();
  for (const auto& [name, variable] : variables) {  // A layer may have statistics and no parameter for them to follow.
    if (variable->momentum && !variable->is_frozen_statistic()) variable->frozen = true;
  }
  for (const std::string& name : matrices) {
    const std::int64_t out = parameters.at(name).shape()[options.transposed ? 1 : 0];
    const std::int64_t in = parameters.at(name).shape()[options.transposed ? 0 : 1];
    variables.at(name)->adapter = detail::Adapter{
        .a = ModuleAccess::add_variable(module, adapter_name(name, 'A'), {options.rank, in},
                                        Init::uniform(1 / std::sqrt(in))),
        .b = ModuleAccess::add_variable(module, adapter_name(name, 'B'), {out, options.rank}, Init::constant(0)),
        .scale = options.alpha / static_cast<double>(options.rank),
        .dropout = options.dropout,
        .transposed = options.transposed};
  }
}

void pack_frozen(const Module& module, const std::vector<std::string>& match, Packing packing) {
  const auto variables = ModuleAccess::variables(module);
  for (const std::string& name : detail::select_names(match, detail::names_in(variables), "pack_frozen")) {
    if (detail::can_pack(variables.at(name)->shape)) variables.at(name)->packing = packing;
  }
}

void merge_lora(const Module& module) {
  const auto variables = ModuleAccess::variables(module);
  for (const auto& [name, parameter] : module.parameters()) {
    if (variables.at(name)->adapter) parameter.set(parameter.value());
  }
  detail::drop_adapters(module);
}

}  // namespace troupe::nn

std::string troupe::detail::adapter_name(const std::string& matrix, char letter) {
  if (matrix == "weight") return fmt::format("lora_{}.weight", letter);
  const std::string_view stem(matrix.data(), matrix.ends_with(".weight") ? matrix.rfind('.') : matrix.size());
  return fmt::format("{}.lora_{}.weight", stem, letter);
}

void troupe::detail::drop_adapters(const nn::Module& module) {
  const auto variables = ModuleAccess::variables(module);
  for (const auto& [name, variable] : variables) {
    if (!variable->adapter) continue;
    variable->adapter.reset();
    for (const char letter : {'A', 'B'}) ModuleAccess::remove(module, variables.at(adapter_name(name, letter)));
  }
}
