#pragma once

#include <functional>
#include <memory>

#include "troupe/train/workload.hpp"

namespace troupe {

/// What a job trains.
class Task {
 public:
  using WorkloadFactory = std::function<std::unique_ptr<Workload>(const Config&)>;

  /// A task with a Replica of its own making.
  explicit Task(WorkloadFactory make_workload) : make_workload_(std::move(make_workload)) {}

  /// Joins the task with the job's optimizer, schedule and metrics, whose keys it reads and checks.
  std::unique_ptr<Workload> workload(const Config& config) const { return make_workload_(config); }

 private:
  WorkloadFactory make_workload_;
};

}  // namespace troupe
