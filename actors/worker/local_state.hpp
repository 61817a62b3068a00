#pragma once

// - A worker *holds* the shards that it can vouch for: those of a step that it has committed, drawn from the seed, or
//   read from a checkpoint.
// - What it receives from a peer may be garbage if that peer aborts. It only *owns* those shards, until the commit of a
//   step shows that all went well. That commit is also when it gives up the shards that have moved away.
// - So a generation that breaks up while shards move leaves all as it was.

#include "actors/messages.hpp"
#include "troupe/train/ownership.hpp"
#include "troupe/train/workload.hpp"

namespace troupe::actors {

/// A worker's replica, and which shards of which state it holds.
class LocalState {
 public:
  /// Throws an InputError if the workload's replicas cannot follow the job's strategy.
  LocalState(const Workload& workload, const Job& job, const ReplicaOptions& options);

  Replica& replica() const { return *replica_; }

  /// Null if the replica has none. Its state is then one shard.
  Ownership* ownership() const { return replica_->ownership(); }
  std::span<const Range> shards() const {
    return ownership() != nullptr ? ownership()->shards() : std::span<const Range>();
  }
  int common() const { return static_cast<int>(shards().size()); }

  const Holding& holding() const { return holding_; }
  Holding voted() const { return vote_ ? Holding{{generation_, vote_->step}, owned_} : Holding(); }
  bool uniform() const { return uniform_; }

  /// In this generation, the common one last.
  const std::vector<int>& owned() const { return owned_; }

  /// Keeps the step's gradient until that is committed, or a generation starts without it.
  void vote(StepRecord record) { vote_ = std::move(record); }

  /// If this is the version that its vote would lead to, it commits that step, and returns its record.
  std::optional<StepRecord> catch_up(Version version);

  /// Drops all that it does not hold of the form's version, and makes room for its shards.
  void enter(const Form& form);

  /// Two ways to hold shards without a commit.
  void initialize(const std::function<void()>& progress);
  void note_fetched(const std::vector<int>& shards) { holding_.shards = shards; }

  /// Applies the summed gradient to all that it owns, and takes in any experience of the step.
  void commit(Step step, bool skipped);

  /// Of those among these shards that another worker may have too.
  std::vector<ShardDigest> digests(std::span<const int> shards) const;

 private:
  void make_replica();
  void release_all_but(std::span<const int> kept);

  const Workload& workload_;
  const Job& job_;
  ReplicaOptions options_;
  std::unique_ptr<Replica> replica_;
  Holding holding_;
  bool uniform_ = true;
  Generation generation_;
  std::vector<int> owned_;
  std::vector<int> allocated_;  ///< What it holds or owns.
  std::optional<StepRecord> vote_;
};

}  // namespace troupe::actors
