#include <fmt/format.h>

#include <set>

#include "troupe/core/detail/keys.hpp"
#include "troupe/core/detail/patterns.hpp"
#include "troupe/optim/detail/from_config.hpp"

namespace troupe::detail {
namespace {

struct Kind {
  std::string_view name;
  std::unique_ptr<optim::Optimizer> (*read)(const OptimizerKeys&);
};

constexpr Kind kinds[] = {{"adamw", read_adamw},     {"adam", read_adam},       {"sgd", read_sgd},
                          {"rmsprop", read_rmsprop}, {"adagrad", read_adagrad}, {"muon", read_muon}};

struct Group {
  Rule rule;
  Rule for_others;  ///< For the parameters that are not matrices, if the optimizer takes only those.

  Group(const Kind& kind, const OptimizerKeys& keys, double rate) : rule{kind.read(keys), rate}, for_others(rule) {
    if (!rule.optimizer->by_matrix()) return;
    for_others.optimizer = optim::adamw({.weight_decay = keys.config.find<double>(keys.key("weight_decay"))});
  }

  const Rule& rule_for(const Shape& shape) const { return shape.size() == 2 ? rule : for_others; }
};

std::set<std::string> group_sections(const Config& config) {
  constexpr std::string_view prefix = "optimizer.groups.";
  std::set<std::string> sections;
  for (const auto& [key, value] : config.entries()) {
    const std::size_t dot = key.find('.', prefix.size());
    if (key.starts_with(prefix) && dot != std::string::npos) sections.insert(key.substr(0, dot));
  }
  return sections;
}

double read_rate(const Config& config, const std::string& key) {
  if (!config.find<double>(key)) return 1;
  const double peak = read_non_negative(config, "optimizer.lr", default_learning_rate);
  config.require(peak > 0, "optimizer.lr", "more than 0, since the groups' rates follow its schedule");
  return read_non_negative(config, key, 0) / peak;
}

}  // namespace

std::string OptimizerKeys::key(std::string_view name) const {
  std::string own = fmt::format("{}.{}", section, name);
  config.holds<bool>(own);  // So that a misspelling of it is recognised.
  return inherited.empty() || config.entries().contains(own) ? own : fmt::format("{}.{}", inherited, name);
}

double OptimizerKeys::non_negative(std::string_view name, double fallback) const {
  return read_non_negative(config, key(name), fallback);
}

double OptimizerKeys::fraction(std::string_view name, double fallback) const {
  return read_fraction(config, key(name), fallback);
}

double OptimizerKeys::eps(double fallback) const {
  const double value = non_negative("eps", fallback);
  config.require(value >= 1e-37, key("eps"), "at least 1e-37, since a gradient of 0 is divided by it");
  return value;
}

DType read_state_dtype(const Config& config) {
  constexpr std::string_view key = "optimizer.precision";
  return config.find<std::string>(key) && config.choice(key, {"f32", "bf16"}) == "bf16" ? DType::bf16 : DType::f32;
}

double read_ema(const Config& config) {
  constexpr std::string_view key = "optimizer.ema";
  const double decay = config.find<double>(key).value_or(0);
  config.require(decay >= 0 && decay < 1, key, "a decay below 1, such as 0.999; or 0 for no average");
  return decay;
}

std::map<std::string, Rule> read_rules(const Config& config, const std::map<std::string, Shape>& parameters) {
  const Kind usual_kind = read_row(config, "optimizer.kind", kinds, "adamw");
  const Group usual(usual_kind, {config, "optimizer"}, 1);
  std::map<std::string, Rule> rules;
  for (const auto& [name, shape] : parameters) rules[name] = usual.rule_for(shape);

  std::map<std::string, std::string> taken_by;
  for (const std::string& section : group_sections(config)) {
    const Kind kind = read_row(config, section + ".kind", kinds, std::string(usual_kind.name));
    const Group group(kind, {config, section, kind.name == usual_kind.name ? "optimizer" : ""},
                      read_rate(config, section + ".lr"));
    const std::string key = section + ".match";
    const std::vector<std::string> members = read_matches(config, key, names_in(parameters));
    config.require(!members.empty(), key, R"(the group's parameters, as in ["*.bias", "head.*"])");
    for (const std::string& name : members) {
      const auto [taker, is_new] = taken_by.emplace(name, section);
      config.require(is_new, key, fmt::format("patterns that leave out {}, which {} has", name, taker->second));
      rules[name] = group.rule_for(parameters.at(name));
    }
  }
  for (const double ema = read_ema(config); auto& [name, rule] : rules) rule.ema = ema;
  return rules;
}

}  // namespace troupe::detail
