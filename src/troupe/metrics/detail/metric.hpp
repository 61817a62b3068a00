#pragma once

#include <string_view>

#include "troupe/core/config.hpp"
#include "troupe/metrics/metric.hpp"

namespace troupe::detail {

/// What a metric needs of an output.
struct Need {
  std::string_view words;
  bool (*met)(const Output&);
};

/// A row of the table of metrics. Its functions are those of `Metric`.
struct BuiltinMetric {
  std::string_view name;
  bool higher_is_better = false;
  Need need;
  std::vector<Tensor> (*sums)(const Output&) = nullptr;
  double (*value)(std::span<const double>) = nullptr;
  std::vector<double> (*on_host)(const Spelling&, std::span<const HostTensor>) = nullptr;
  CountTable (*table)(std::span<const double>) = nullptr;
};

/// Null if there is none of this name. One row stands for the top-k accuracy of every k.
const BuiltinMetric* find_metric(std::string_view name);

/// The output of a task in evaluation, for a micro-batch of this many samples.
using ExampleOutput = std::function<Output(std::int64_t samples)>;

/// The loss, then the metrics of `eval.metrics`: built-in ones that suit the output, and the task's `own`.
std::vector<Metric> read_metrics(const Config& config, const ExampleOutput& example, std::span<const Metric> own);

/// The f32 and i32 tensors that a metric takes from an output.
std::vector<Tensor> tensors_for(const Metric& metric, const Output& output);

/// A metric's sums, from the values of those tensors.
std::vector<double> sums_from(const Metric& metric, std::span<const HostTensor> values);

}  // namespace troupe::detail
