#pragma once

#include "troupe/models/decoder.hpp"
#include "troupe/train/task.hpp"

namespace troupe::detail {

/// A micro-batch of rows as `PackedRow` describes them. All that it gives is for the places that are trained, which
/// come first in each row, so that the head skips the prompts.
class PackedRows {
 public:
  /// No row has more than `most_targets` of them, unless that is 0.
  PackedRows(const Batch& batch, std::int64_t most_targets);

  /// [rows, places, vocabulary]
  Tensor logits(const models::Decoder& model) const;

  /// Each [rows, places]. Where a row has no more targets, they are negative.
  const Tensor& targets() const { return targets_; }
  Tensor sequences() const;

 private:
  Tensor at_targets(const Tensor& x) const;

  std::vector<Tensor> fields_;
  Tensor places_;  ///< Undefined if all places are kept.
  Tensor targets_;
};

}  // namespace troupe::detail
