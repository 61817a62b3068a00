#pragma once

// - The state changes only by a committed step or by a whole copy, and the version changes with it.
// - Where there are owners, a version vouches only for this worker's slice and for what all update alike. Its copies of
//   the other slices may be stale or garbage, so each generation starts from a whole state.
// - Whoever takes another slice keeps that whole state until a step commits, which shows that all have theirs. So a
//   generation that breaks up while slices move loses none.

#include "actors/worker/events.hpp"
#include "troupe/train/ownership.hpp"
#include "troupe/train/workload.hpp"

namespace troupe::actors {

/// A worker's replica, and which part of which state it holds.
class LocalState {
 public:
  using State = std::shared_ptr<const ReplicaState>;

  /// Throws an InputError if the workload's replicas cannot follow the job's strategy.
  LocalState(const Workload& workload, const Job& job, const ReplicaOptions& options);

  Replica& replica() const { return *replica_; }
  Ownership& ownership() const { return *replica_->ownership(); }
  Version version() const { return version_; }
  Holding holding() const;

  /// Null unless this worker is one of several, and there are owners.
  const Slices& slices() const { return slices_; }

  /// Three ways into a generation: at step 0, with the whole state that is here, or with another.
  void start_afresh(const Form& form);
  void carry_on(const Form& form);
  void take(const Form& form, State state);

  /// Of a worker that holds it.
  State whole_state() const;

  /// An owner's slice as it travels, and the state that all the slices make; empty ones are left out.
  Bytes shard() const;
  State assemble(const std::vector<Bytes>& shards) const;

  /// The step that this worker has voted for, until that is committed or given up.
  const std::optional<StepRecord>& vote() const { return vote_; }
  void set_vote(std::optional<StepRecord> record) { vote_ = std::move(record); }

  /// Applies buffer 0 to all that this worker updates.
  void update(Step step, bool skipped);

 private:
  void make_replica();
  std::vector<Range> cut(int ranks) const;
  bool owns_all() const { return !options_.sliced || slice_.size() == replica_->trained_size(); }
  void enter(const Form& form, std::vector<Range> slices);

  const Workload& workload_;
  const Job& job_;
  ReplicaOptions options_;
  std::unique_ptr<Replica> replica_;
  Version version_;
  Slices slices_;
  Range slice_;
  State whole_;
  std::optional<StepRecord> vote_;
};

}  // namespace troupe::actors
