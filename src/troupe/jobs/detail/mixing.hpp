#pragma once

#include <functional>

#include "troupe/jobs/detail/heads.hpp"
#include "troupe/train/task.hpp"

namespace troupe::detail {

/// MixUp and CutMix, where a job on images asks for them.
class Mixing {
 public:
  /// Reads the job's keys.
  Mixing(const Config& /*config*/, data::Splits data) : data_(std::move(data)) {}

  /// What the task is to be made of.
  const data::Splits& data() const { return data_; }

  /// `model` gives the last layer's outputs for images.
  Output operator()(const Batch& batch, const std::function<Tensor(const Tensor&)>& model, const Head& head) const {
    return head(model(batch.inputs), batch.targets);
  }

 private:
  data::Splits data_;
};

}  // namespace troupe::detail
