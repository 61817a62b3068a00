#include "troupe/rl/algorithm.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/detail/keys.hpp"
#include "troupe/graph/detail/trace.hpp"
#include "troupe/nn/detail/variable.hpp"
#include "troupe/ops/creation.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/reduction.hpp"

namespace troupe::rl {

Architecture Setup::architecture(std::vector<std::int64_t> hidden, const std::string& activation) const {
  struct Activation {
    std::string_view name;
    Tensor (*function)(const Tensor&);
  };
  static constexpr Activation activations[] = {{"relu", relu}, {"tanh", tanh}, {"silu", silu}};
  return {spaces.observation.shape, encoder, detail::read_sizes(config, "model.hidden", std::move(hidden)),
          detail::read_row(config, "model.activation", activations, activation).function};
}

double Setup::number(const std::string& key, double fallback, double least, double most) const {
  const double value = config.get("rl." + key, fallback);
  config.require(value >= least && value <= most, "rl." + key, fmt::format("a number from {} to {}", least, most));
  return value;
}

std::int64_t Setup::count(const std::string& key, std::int64_t fallback, std::int64_t least) const {
  constexpr std::int64_t most = 1'000'000'000;
  const std::int64_t value = config.get("rl." + key, fallback);
  config.require(value >= least && value <= most, "rl." + key, fmt::format("a number from {} to {}", least, most));
  return value;
}

void Algorithm::follow(const nn::Module& target, const nn::Module& source, Pace pace) {
  const auto targets = detail::ModuleAccess::variables(target);
  const auto sources = detail::ModuleAccess::variables(source);
  const auto is_alike = [](const auto& one, const auto& other) {
    return one.first == other.first && one.second->shape == other.second->shape;
  };
  detail::expect(std::ranges::equal(targets, sources, is_alike), "follow", "two modules with the same parameters");
  detail::expect(pace.rate > 0 && pace.rate <= 1 && pace.every >= 1, "follow",
                 "a rate above 0 and up to 1, and at least one step between two moves");
  for (const auto& [name, copy] : targets) {
    const detail::Variable& original = *sources.at(name);
    copy->copy_of = original.path;
    copy->init = original.init;
    if (original.given.defined()) copy->give(original.given);
  }
  followings_.push_back({target, source, pace});
}

Tensor with_fixed_parameters(const std::function<Tensor()>& block) {
  detail::Trace* const trace = detail::Trace::current();
  detail::expect(trace != nullptr, "with_fixed_parameters", "to be called in a step that is traced");
  const bool outer = std::exchange(trace->parameters_are_fixed, true);
  Tensor result = block();
  trace->parameters_are_fixed = outer;
  return result;
}

Output mean_loss(const Tensor& losses, std::vector<std::pair<std::string, Tensor>> figures) {
  return {.loss = sum(losses),
          .count = full({}, static_cast<double>(losses.size()), {losses.device(), DType::f32}),
          .figures = std::move(figures)};
}

}  // namespace troupe::rl
