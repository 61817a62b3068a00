#pragma once

// What the report shows of a classifier. Four numbers a sample leave the device, however many classes there are.

#include "troupe/metrics/detail/metric.hpp"

namespace troupe::detail {

/// For a task that gives each sample one class, a metric without a value, which fills the confusions and mistakes of a
/// tally. For any other, nothing.
std::optional<Metric> mistakes_metric(const ExampleOutput& example);

/// Enters a metric into the tally of one micro-batch, from the values of its `tensors_for`.
void add_to_tally(Tally& tally, const Metric& metric, std::span<const HostTensor> values);

}  // namespace troupe::detail
