#pragma once

#include "troupe/train/detail/shard_memory.hpp"
#include "troupe/train/detail/sharded_program.hpp"
#include "troupe/train/ownership.hpp"

namespace troupe::detail {

/// The programs of a full micro-batch, which decide what is gathered and when.
struct FullPrograms {
  std::int64_t trained_samples = 0;
  Program training;
  Program evaluation;  ///< Empty without validation data, and where a collector evaluates.

  FullPrograms(const Tracer& tracer, const Recipe& recipe, const Job& job);
};

/// What gathers a group of weights into this memory.
Exchange gathering(const WeightGroup& group, void* memory, const ShardMemory& shards);

/// Runs programs under `fully_sharded`, from one pause to the next.
class ShardedPasses {
 public:
  ShardedPasses(Executor& executor, const Layout& layout, const ShardMemory& shards, const WeightGroups& groups,
                const FullPrograms& full);

  /// Makes the plan of a kind of pass from `trace`, unless it is there. Without samples a pass only serves the others.
  void prepare(bool training, const BatchSize& size, const std::function<Program()>& trace);

  /// Of one that is prepared. `results` is for an evaluation.
  void begin(bool training, const BatchSize& size, void* results);
  Ownership::Pause resume();

  /// But for its tally.
  Ownership::PassResult end();

 private:
  struct Prepared {
    std::unique_ptr<Plan> plan;
    std::vector<Operand> memory;
    std::vector<ShardedProgram::Stop> stops;
  };

  Exchange exchange(int transfer);
  Event& record_event();

  Executor& executor_;
  const Layout& layout_;
  const ShardMemory& shards_;
  const WeightGroups& groups_;
  std::vector<Transfer> training_order_;
  std::vector<Transfer> evaluation_order_;
  std::map<std::pair<bool, BatchSize>, Prepared> prepared_;
  std::vector<std::unique_ptr<Event>> events_;  ///< One before and one behind each segment.
  std::unique_ptr<Staging> loss_;

  // Of the open pass
  const Prepared* pass_ = nullptr;
  bool training_ = false;
  Executor::Slots slots_{};
  std::size_t next_stop_ = 0;
  std::size_t events_used_ = 0;
};

}  // namespace troupe::detail
