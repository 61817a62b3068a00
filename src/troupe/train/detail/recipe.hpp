#pragma once

#include "troupe/metrics/detail/metric.hpp"
#include "troupe/nn/detail/variable.hpp"
#include "troupe/optim/detail/from_config.hpp"
#include "troupe/train/detail/collector.hpp"
#include "troupe/train/detail/eval_prompts.hpp"
#include "troupe/train/detail/packing.hpp"
#include "troupe/train/task.hpp"

namespace troupe::detail {

/// A task joined with its job's optimizer, schedule and metrics: all that a replica is traced from.
struct Recipe {
  std::map<std::string, std::shared_ptr<Variable>> variables;
  std::function<Output(const Batch&)> forward;
  data::Splits data;
  TensorType input;  ///< Of one sample.
  TensorType target;
  BatchPacking packing;
  bool quantized = false;  ///< Then it is only evaluated: it has no rules, and `variables` lacks the quantized ones.
  bool micro_batch_matters = false;

  std::map<std::string, Rule> rules;  ///< For each parameter.
  Schedule schedule;
  std::vector<Metric> metrics;
  std::vector<std::string> figures;  ///< Those of the output.
  EvalPrompts prompts;
  std::shared_ptr<const Collection> collection;  ///< If the samples do not come straight from `data`.
  DType state_dtype = DType::f32;                ///< In which trained parameters and their optimizer's state are kept.
};

/// Sets `input` and `target` from the data, or throws an InputError.
void read_sample_types(Recipe& recipe);

Outline outline_of(const Recipe& recipe);

}  // namespace troupe::detail
