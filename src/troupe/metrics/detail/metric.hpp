#pragma once

#include <span>

#include "troupe/core/config.hpp"
#include "troupe/metrics/output.hpp"

namespace troupe::detail {

/// A metric is sums that are taken on the device and added over micro-batches and workers, and a value from those.
struct Metric {
  std::string_view name;
  bool higher_is_better = false;
  Tensor Output::* needs = &Output::loss;
  std::vector<Tensor> (*sums)(const Output&) = nullptr;
  double (*value)(std::span<const double> sums) = nullptr;
};

/// Null if there is none of this name.
const Metric* find_metric(std::string_view name);

/// The loss, then the metrics of `eval.metrics`, checked against an example of the task's output.
std::vector<Metric> read_metrics(const Config& config, const Output& example);

}  // namespace troupe::detail
