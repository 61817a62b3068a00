#pragma once

#include "troupe/metrics/metric.hpp"

namespace troupe::detail {

inline bool is_one_number(const Metric& metric) { return metric.value && !metric.table; }

/// The value of each metric that is one number.
inline std::map<std::string, double> values_of(std::span<const Metric> metrics, const Tally& tally) {
  std::map<std::string, double> values;
  for (const Metric& metric : metrics) {
    if (is_one_number(metric)) values[metric.name] = metric.value(tally.sums.at(metric.name));
  }
  return values;
}

/// The table of each that has one.
inline std::map<std::string, CountTable> tables_of(std::span<const Metric> metrics, const Tally& tally) {
  std::map<std::string, CountTable> tables;
  for (const Metric& metric : metrics) {
    if (metric.table) tables[metric.name] = metric.table(tally.sums.at(metric.name));
  }
  return tables;
}

}  // namespace troupe::detail
