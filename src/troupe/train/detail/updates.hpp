#pragma once

#include "troupe/train/detail/shard_memory.hpp"

namespace troupe::detail {

/// The end of a graph replica's step: it measures the summed gradient, and applies the optimizer.
class Updates {
 public:
  Updates(Executor& executor, const Tracer& tracer, const ShardMemory& shards, Job::Strategy strategy);

  /// As in Replica and Ownership.
  std::span<float> square(std::span<const int> shards);
  void measure(Step step, bool from_squares);
  StepResult result(Step step, double learning_rate);
  void update(Range range, double learning_rate);

 private:
  struct Measured {
    Step step;
    std::unique_ptr<Staging> scalars;
  };

  /// All that an update's program depends on, so that shards which are alike share a plan.
  using Signature = std::vector<std::tuple<const void*, std::int64_t, Shape>>;

  const Layout& layout() const { return tracer_.layout(); }
  Plan& update_plan(Range range, Range held);

  Executor& executor_;
  const Tracer& tracer_;
  const ShardMemory& shards_;
  bool flat_;
  std::array<std::unique_ptr<Plan>, 2> measures_;  ///< From the gradient, and from its squares.
  std::array<Measured, Replica::steps_in_flight> measured_;
  std::map<int, std::unique_ptr<Plan>> squares_;  ///< By shard.
  std::map<Signature, std::unique_ptr<Plan>> plans_;
  std::map<std::pair<std::int64_t, std::int64_t>, Plan*> by_range_;
  float uploaded_rate_ = 0;
};

}  // namespace troupe::detail
