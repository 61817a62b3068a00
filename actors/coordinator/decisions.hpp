#pragma once

// The coordinator's choices, as pure functions that give their reasons.

#include <span>

#include "actors/coordinator/placement.hpp"
#include "run/run_folder.hpp"

namespace troupe::actors {

template <class T>
struct Decision {
  T value;
  std::string reason;
};

/// As in "8 micro-batches a step on 3 workers".
std::string describe(const Assignment& assignment);

/// Where a generation's state comes from.
struct Origin {
  Form::Source source = Form::Source::seed;
  Version version;  ///< That of a checkpoint has no generation yet.
  Holders holders;  ///< Empty unless the source is the members.
};

struct Past {
  Step logged;
  Step reach;         ///< How far the log can be filled in from a worker's records without missing an evaluation.
  Step checkpoint;    ///< The newest, or 0.
  Version committed;  ///< The last that this coordinator knows to have been, though no member may have heard of it.
};

/// The highest version that the log can follow to and of which the members have each of so many shards, unless the
/// checkpoint is further.
Decision<Origin> choose_origin(std::span<const Halted* const> reports, int shards, const Past& past);

/// Two ranks whose digests of one shard differ, if there are any.
std::optional<std::pair<int, int>> find_divergence(const std::map<int, std::vector<ShardDigest>>& by_rank);

/// When a worker began a step and when it voted for it, by the coordinator's clock.
struct Attendance {
  Time began;
  Time voted;
};

/// The ranks that were the last to begin or to vote, and by how much. Unlike the time that a worker computes, this does
/// not depend on its share.
std::map<int, Duration> find_lags(std::span<const Attendance> group);

/// A failed link, between two ranks; `peer` is -1 where it is not known.
struct Complaint {
  int rank = 0;
  int peer = -1;
  std::string cause;
};

/// The rank to drop from a group that cannot work together: the one in most of the failed links, or among equals the
/// last to have joined. `seniority` has a number for each rank, lower for those who joined earlier. One who alone has
/// some shard is spared, if another can be chosen.
Decision<int> choose_suspect(std::span<const Complaint> complaints, std::span<const std::int64_t> seniority,
                             const Holders& holders);

/// Whether a worker may join a job that has the devices of `colleague` (empty if none), and if not, what differs.
Decision<bool> admit(const WorkerHello& hello, const Ready& ready, const RunRecord& run, std::string_view colleague);

/// As above, for what can be told of an agent or a worker before it is given the job.
Decision<bool> admit_build(std::string_view theirs, std::string_view ours);

}  // namespace troupe::actors
