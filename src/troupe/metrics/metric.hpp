#pragma once

#include "troupe/metrics/output.hpp"
#include "troupe/train/tally.hpp"

namespace troupe {

/// A metric is sums over samples, and a value from those. Sums are added over micro-batches and workers, so the value
/// does not depend on how the samples were cut or assigned.
struct Metric {
  std::string name;  ///< Of small letters, digits and underscores.
  bool higher_is_better = false;

  /// Tensors whose sizes do not depend on the micro-batch's. It is traced with the forward function, and its results
  /// are all that leaves the device. An output with logits comes with predictions, which are negative at padding.
  std::function<std::vector<Tensor>(const Output&)> sums;

  /// From the elements of all the sums, one after another. Unless given, the first divided by the second.
  std::function<double(std::span<const double>)> value;

  /// For what ops cannot count. `sums` may then give any small tensors, such as tokens, and this makes the sums from
  /// their values, which are f32 or i32. It may be called from any thread.
  std::function<std::vector<double>(std::span<const HostTensor>)> on_host;

  /// In place of `value`, for a metric that is no one number.
  std::function<CountTable(std::span<const double>)> table;
};

}  // namespace troupe
