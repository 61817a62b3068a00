#pragma once

#include "troupe/train/detail/executor.hpp"

namespace troupe::detail {

/// A model's weights on a device, over which functions without a gradient are compiled: those of a replica, or a
/// `LoadedModel`. All that it refers to must outlive it.
struct Inference {
  Executor& executor;
  const Layout& layout;
  Device device;
  std::function<Program(std::span<const Assignment>)> optimize;

  /// Traces a function, as in evaluation. The slots `batch`, `results` and `cache` are its own.
  std::unique_ptr<Plan> compile(const std::function<std::vector<Assignment>()>& function) const;
};

/// The weights that a function of a model reads, each kept once, as a frozen one is in a job.
class LoadedModel {
 public:
  LoadedModel(const nn::Module& model, const std::function<Tensor()>& function, Device device);

  Inference inference();

 private:
  Device device_;
  Layout layout_;
  Executor executor_;
};

}  // namespace troupe::detail
