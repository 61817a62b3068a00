#include "troupe/nn/fine_tuning.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "troupe/core/detail/patterns.hpp"
#include "troupe/core/detail/spelling.hpp"
#include "troupe/core/error.hpp"
#include "troupe/nn/detail/variable.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/matmul.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::nn {
namespace {

using detail::ModuleAccess;
using safetensors::Weights;

/// The file's name for each tensor, by the module's.
std::map<std::string, std::string> renamed(const Weights& weights, const LoadOptions& options) {
  std::map<std::string, std::string> names;
  for (const auto& [theirs, entry] : weights.tensors()) {
    const auto rule = std::ranges::find_if(options.rename, [&](const auto& r) { return theirs.starts_with(r.first); });
    const std::string ours = rule == options.rename.end() ? theirs : rule->second + theirs.substr(rule->first.size());
    if (const auto [other, is_new] = names.emplace(ours, theirs); !is_new) {
      throw InputError(fmt::format(R"({}: both "{}" and "{}" would be loaded as "{}")", entry.file.string(),
                                   other->second, theirs, ours));
    }
  }
  return names;
}

void expect_fit(const std::string& name, const Weights::Entry& entry, const Shape& shape) {
  if (entry.shape != shape) {
    throw InputError(fmt::format(R"({}: "{}" has the shape {}, and the model's has {})", entry.file.string(), name,
                                 to_string(entry.shape), to_string(shape)));
  }
  if (entry.dtype != "F32" && entry.dtype != "F16" && entry.dtype != "BF16") {
    throw InputError(
        fmt::format(R"({}: "{}" is {}, expected F32, F16 or BF16)", entry.file.string(), name, entry.dtype));
  }
}

HostTensor read_finite(const Weights& weights, const std::string& name) {
  HostTensor tensor = weights.read(name);
  if (std::ranges::all_of(tensor.values<float>(), [](float value) { return std::isfinite(value); })) return tensor;
  throw InputError(
      fmt::format(R"({}: "{}" holds a value that is not finite)", weights.tensors().at(name).file.string(), name));
}

/// "x.lora_A.weight" for "x.weight", from wherever in the tree the names are seen.
std::string adapter_name(const std::string& matrix, char letter) {
  if (matrix == "weight") return fmt::format("lora_{}.weight", letter);
  const std::string_view stem(matrix.data(), matrix.ends_with(".weight") ? matrix.rfind('.') : matrix.size());
  return fmt::format("{}.lora_{}.weight", stem, letter);
}

}  // namespace

void load_weights(const Module& module, const Weights& weights, const LoadOptions& options) {
  if (weights.tensors().empty()) throw InputError("the weights to load hold no tensor");
  auto variables = ModuleAccess::variables(module);
  std::map<std::string, std::string> offered = renamed(weights, options);
  for (const std::string& name : detail::select_names(options.fresh, detail::names_in(variables), "load_weights")) {
    variables.erase(name);
    offered.erase(name);
  }

  for (const auto& [name, variable] : variables) {
    if (!offered.contains(name)) {
      const std::vector<std::string> names = detail::names_in(offered);
      const std::string example = detail::nearest_name(name, names).value_or(names.empty() ? "" : names.back());
      throw InputError(fmt::format(R"({}: lacks "{}"; it has names such as "{}")",
                                   weights.tensors().begin()->second.file.string(), name, example));
    }
    expect_fit(offered.at(name), weights.tensors().at(offered.at(name)), variable->shape);
  }
  for (const auto& [ours, theirs] : offered) {
    const bool is_counter = ours.ends_with(".num_batches_tracked");  // Our BatchNorm keeps none.
    if (variables.contains(ours) || is_counter || detail::matches(options.ignore, ours)) continue;
    throw InputError(fmt::format(R"({}: holds "{}", which the model lacks; ignore it by name if that is meant)",
                                 weights.tensors().at(theirs).file.string(), ours));
  }

  for (const auto& [name, variable] : variables) {
    variable->give({});
    variable->stored = [weights, theirs = offered.at(name)] { return read_finite(weights, theirs); };
  }
}

void add_lora(const Module& module, const LoraOptions& options) {
  const auto parameters = module.parameters();
  const auto variables = ModuleAccess::variables(module);
  std::vector<std::string> matrices = detail::select_names(options.match, detail::names_in(parameters), "add_lora");
  std::erase_if(matrices, [&](const std::string& name) { return parameters.at(name).shape().size() != 2; });
  if (matrices.empty()) throw InputError("LoRA adapts matrices, and none of the chosen parameters is one");
  if (options.rank < 1) throw InputError(fmt::format("LoRA's rank is {}, expected at least 1", options.rank));

  for (const auto& [name, parameter] : parameters) parameter.freeze();
  for (const std::string& name : matrices) {
    const std::int64_t out = parameters.at(name).shape()[options.transposed ? 1 : 0];
    const std::int64_t in = parameters.at(name).shape()[options.transposed ? 0 : 1];
    const Parameter a(module, adapter_name(name, 'A'), {options.rank, in}, Init::uniform(1 / std::sqrt(in)));
    const Parameter b(module, adapter_name(name, 'B'), {out, options.rank}, Init::constant(0));
    variables.at(name)->adapted = [a, b, scale = options.alpha / static_cast<double>(options.rank),
                                   transposed = options.transposed](const Tensor& matrix) {
      const Tensor scaled = b * scale;
      return matrix + (transposed ? matmul(transpose(a, 0, 1), transpose(scaled, 0, 1)) : matmul(scaled, a));
    };
  }
}

void merge_lora(const Module& module) {
  const auto variables = ModuleAccess::variables(module);
  for (const auto& [name, parameter] : module.parameters()) {
    if (variables.at(name)->adapted) parameter.set(parameter.value());
  }
  detail::drop_adapters(module);
}

}  // namespace troupe::nn

void troupe::detail::drop_adapters(const nn::Module& module) {
  const auto variables = ModuleAccess::variables(module);
  for (const auto& [name, variable] : variables) {
    if (!variable->adapted) continue;
    variable->adapted = {};
    for (const char letter : {'A', 'B'}) ModuleAccess::remove(module, variables.at(nn::adapter_name(name, letter)));
  }
}
