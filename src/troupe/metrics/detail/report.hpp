#pragma once

#include "troupe/metrics/metric.hpp"

namespace troupe::detail {

/// The value of each metric that is one number.
inline std::map<std::string, double> values_of(std::span<const Metric> metrics, const Tally& tally) {
  std::map<std::string, double> values;
  for (const Metric& metric : metrics) {
    if (!metric.table) values[metric.name] = metric.value(tally.sums.at(metric.name));
  }
  return values;
}

/// The table of each other one.
inline std::map<std::string, CountTable> tables_of(std::span<const Metric> metrics, const Tally& tally) {
  std::map<std::string, CountTable> tables;
  for (const Metric& metric : metrics) {
    if (metric.table) tables[metric.name] = metric.table(tally.sums.at(metric.name));
  }
  return tables;
}

}  // namespace troupe::detail
