#pragma once

#include "troupe/train/detail/collector.hpp"
#include "troupe/train/detail/eval_prompts.hpp"
#include "troupe/train/detail/packing.hpp"
#include "troupe/train/task.hpp"

namespace troupe::detail {

struct Recipe;

/// A task that is made of our own modules, for those who use its parts one by one.
struct TracedTask {
  nn::Module model;
  data::Splits data;
  std::function<Output(const Batch&)> forward;
  std::vector<Metric> metrics;  ///< Its own.
  EvalPrompts prompts;
  std::shared_ptr<const Collection> collection;
  BatchPacking packing;  ///< If it is set, `forward` takes only what it gives.

  /// Null for a task with a Replica of its own making.
  static const TracedTask* of(const Task& task) { return task.traced_.get(); }

  /// The same task, which must be a traced one, with prompts to answer; with samples that it collects itself; and
  /// with packed inputs.
  static Task with_prompts(Task task, EvalPrompts prompts);
  static Task with_collection(Task task, Collection collection);
  static Task with_packing(Task task, BatchPacking packing);

  std::shared_ptr<const Recipe> recipe(const Config& config) const;
  std::unique_ptr<Workload> workload(const Config& config) const;
};

}  // namespace troupe::detail
