#pragma once

#include <functional>
#include <memory>

#include "troupe/data/dataset.hpp"
#include "troupe/metrics/metric.hpp"
#include "troupe/nn/module.hpp"
#include "troupe/train/workload.hpp"

namespace troupe::detail {
struct TracedTask;
}

namespace troupe {

/// A micro-batch on its device: the samples stacked along a new first dimension. Floating-point inputs come in the
/// job's precision.
struct Batch {
  Tensor inputs;
  Tensor targets;
};

/// What a job trains.
class Task {
 public:
  using WorkloadFactory = std::function<std::unique_ptr<Workload>(const Config&)>;

  /// `forward(model, batch)` returns an Output. It is traced, once for each size of micro-batch, and not called for
  /// each step: it cannot read a tensor's value. `metrics` join the built-in ones.
  template <std::derived_from<nn::Module> Model, std::invocable<const Model&, const Batch&> Forward>
  Task(const Model& model, data::Splits data, const Forward& forward, std::vector<Metric> metrics = {})
      : traced_(traced(
            model, std::move(data), [model, forward](const Batch& batch) { return forward(model, batch); },
            std::move(metrics))) {}

  /// A task with a Replica of its own making.
  explicit Task(WorkloadFactory make_workload) : make_workload_(std::move(make_workload)) {}

  /// Joins the task with the job's optimizer, schedule and metrics, whose keys it reads and checks.
  std::unique_ptr<Workload> workload(const Config& config) const;

 private:
  friend struct detail::TracedTask;

  static std::shared_ptr<const detail::TracedTask> traced(const nn::Module& model, data::Splits data,
                                                          std::function<Output(const Batch&)> forward,
                                                          std::vector<Metric> metrics);

  std::shared_ptr<const detail::TracedTask> traced_;
  WorkloadFactory make_workload_;
};

}  // namespace troupe
