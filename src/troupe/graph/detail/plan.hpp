#pragma once

#include "troupe/graph/detail/arena.hpp"
#include "troupe/graph/detail/profile.hpp"

namespace troupe::detail {

/// Switches for looking into the planner: results must not depend on them.
struct PlanOptions {
  bool passes = true;
  bool reuse_memory = true;
  bool poison = false;       ///< Fill memory with NaN whenever it holds nothing.
  bool profile = false;      ///< Time the kernels of what is replayed, and print a table.
  bool always_fuse = false;  ///< Run a product with its neighbours in one kernel, also where that is slower.
  std::int64_t most_logits = std::int64_t{1} << 29;     ///< That an output head holds at once.
  std::int64_t largest_bucket = std::int64_t{1} << 23;  ///< Of gradients, unless one tensor is larger.
};

/// What every plan of this process is made with. It starts from the words no-passes, no-reuse, poison, profile,
/// always-fuse and small-buckets in the environment variable TROUPE_PLAN.
PlanOptions& plan_options();

/// Lowers the assignments and runs the passes. With a `budget` of bytes for the temporaries, it recomputes to meet
/// that.
Program optimize(std::span<const Assignment> assignments, const ComputeCopies& compute_copies = {},
                 std::size_t budget = 0);

/// The memory behind each slot. Slot 0 is the arena.
using Bindings = std::span<void* const>;

/// A program with its kernels made and its memory laid out.
class Plan {
 public:
  /// The instructions from `begin` up to, not including, `end`.
  struct Segment {
    int begin = 0;
    int end = 0;

    bool operator==(const Segment&) const = default;
  };

  /// The back end must outlive the plan.
  Plan(Backend& backend, Program program);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  const Program& program() const { return program_; }
  std::size_t arena_bytes() const { return arena_.bytes; }
  Segment whole() const { return {0, static_cast<int>(kernels_.size())}; }

  /// Queues each kernel of a segment.
  void run(Bindings bindings, Segment segment);

  /// As `run`, for what will run again: the first call with these arguments makes a recording that later ones replay.
  void replay(Bindings bindings, Segment segment);

  void* address(const Operand& operand, Bindings bindings) const;

 private:
  struct Recording {
    std::vector<void*> bindings;
    Segment segment;
    std::function<void()> launch;
  };

  /// For each instruction in turn: where its inputs, its outputs and its scratch memory lie.
  void resolve(Bindings bindings, Segment segment, std::vector<void*>& addresses) const;
  void launch(Bindings bindings, Segment segment, std::span<void* const> addresses);
  void poison(Bindings bindings, int Arena::Block::* edge, int position);

  Backend& backend_;
  Program program_;
  PlanOptions options_ = plan_options();
  std::vector<Kernel> kernels_;
  Arena arena_;
  std::vector<Recording> recordings_;
  std::vector<void*> addresses_;
  std::optional<Profile> profile_;
};

}  // namespace troupe::detail
