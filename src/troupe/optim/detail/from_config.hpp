#pragma once

#include <functional>
#include <map>

#include "troupe/core/config.hpp"
#include "troupe/optim/optimizer.hpp"
#include "troupe/train/timeline.hpp"

namespace troupe::detail {

/// Where an optimizer's settings stand in a job: in its own section, or else in one that it inherits from.
struct OptimizerKeys {
  const Config& config;
  std::string section;
  std::string inherited;  ///< Empty for none.

  std::string key(std::string_view name) const;
  double non_negative(std::string_view name, double fallback) const;
  double fraction(std::string_view name, double fallback) const;
  double eps(double fallback) const;
  bool flag(std::string_view name, bool fallback) const { return config.get(key(name), fallback); }
};

std::unique_ptr<optim::Optimizer> read_sgd(const OptimizerKeys& keys);
std::unique_ptr<optim::Optimizer> read_adam(const OptimizerKeys& keys);
std::unique_ptr<optim::Optimizer> read_adamw(const OptimizerKeys& keys);
std::unique_ptr<optim::Optimizer> read_rmsprop(const OptimizerKeys& keys);
std::unique_ptr<optim::Optimizer> read_adagrad(const OptimizerKeys& keys);
std::unique_ptr<optim::Optimizer> read_muon(const OptimizerKeys& keys);

/// How a parameter is trained. Those that share an optimizer share the rate too.
struct Rule {
  std::shared_ptr<const optim::Optimizer> optimizer;
  double rate = 1;  ///< Times the schedule's.
  double ema = 0;   ///< The decay of the weights' average, the same in all rules; 0 if the job keeps none.
};

/// The rule for each parameter, from the section `optimizer` and its groups.
std::map<std::string, Rule> read_rules(const Config& config, const std::map<std::string, Shape>& parameters);

/// From `optimizer.ema`; 0 if it is unset.
double read_ema(const Config& config);

/// From `optimizer.precision`.
DType read_state_dtype(const Config& config);

/// The learning rate of a step, given the job's last.
using Schedule = std::function<double(Step step, Step last)>;

/// From `optimizer.lr` and the section `schedule`.
Schedule read_schedule(const Config& config);

constexpr double default_learning_rate = 1e-3;

}  // namespace troupe::detail
