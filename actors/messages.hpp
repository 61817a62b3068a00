#pragma once

// What the processes of a job say to each other. messages.capnp has the same structs, with fields of the same names,
// and docs/failures.md tells the protocol.

#include <compare>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "actors/runtime/environment.hpp"
#include "run/checkpoints.hpp"
#include "run/deadlines.hpp"
#include "troupe/core/detail/match.hpp"

namespace troupe::actors {

/// One fixed group of workers. `start` counts the run's coordinators and is on disk before it is used, so no generation
/// ever comes twice.
struct Generation {
  std::int64_t start = 0;
  std::int64_t count = 0;

  auto operator<=>(const Generation&) const = default;
};

/// Names a state: equal versions mean equal bytes. The state of step 0 has the lowest.
struct Version {
  Generation generation;  ///< That committed the step, or read it from a checkpoint.
  Step step;

  auto operator<=>(const Version&) const = default;
};

/// Some shards of a state. The common one has the highest number, and is the only one of a replica without Ownership.
struct Holding {
  Version version;
  std::vector<int> shards;
};

/// The ranks that own a shard. The first adds up its gradient, and hands out its weights.
struct Owners {
  int first = 0;
  int second = -1;  ///< -1 for none.

  bool has(int rank) const { return rank == first || rank == second; }
  bool operator==(const Owners&) const = default;
};

/// The copying of a shard from one rank to another. Each rank makes its moves in the order of their turns.
struct Move {
  int shard = 0;
  int from = 0;
  int to = 0;
  int turn = 0;
};

struct ShardDigest {
  int shard = 0;
  std::uint64_t digest = 0;
};

/// Each rank's run of the micro-batches of a step. Where they are taken in rounds, only the runs' lengths count.
struct Assignment {
  std::vector<Range> runs;
};

// Joining. A member says hello, and is welcomed or sent an Outcome, which is also how it is told to go later on.

struct AgentHello {
  std::string build;
  std::string host;
  std::string agent;  ///< A name that no other agent has.
};

struct WorkerHello {
  std::string build;
  std::string host;
  std::string agent;
  int place = 0;  ///< Among its agent's workers.
  int pid = 0;
  std::string device;
  std::string gpu;                          ///< Its identity; empty for a CPU.
  std::map<std::string, std::string> nccl;  ///< The user's NCCL_* settings; empty for a CPU.
  std::string device_name;                  ///< Such as "NVIDIA H100 80GB HBM3".
};

struct Welcome {
  Deadlines deadlines;
  std::string run;
  std::string job;
  std::string admission;  ///< For Ready to repeat, so that it cannot be taken for the answer to another Welcome.
  Slot slot;
  int threads = 0;  ///< What an exact run has settled on, or 0.
  bool shares_gpu = false;
  int planned_workers = 1;  ///< How many the job starts with, and so share out the state.
  Job::Sharding sharding;   ///< The first worker to be ready settles it, unless the coordinator has.
};

/// What a worker has the memory to own, where all shards together count as 1.
struct Capacity {
  double share = 1;
  double sums = 0;  ///< How much more a shard counts for its first owner, which keeps the partial sums of `exact`.
};

/// The worker has built its replica, so nobody will have to wait for it.
struct Ready {
  std::string admission;
  std::uint64_t data = 0;  ///< The fingerprint.
  std::string arithmetic;
  int threads = 0;           ///< 0 on a GPU, where they do not touch the result.
  std::uint64_t frozen = 0;  ///< The fingerprint of the frozen parameters.
  Job::Sharding sharding;
  std::string reason;                ///< For that, if this worker has chosen it.
  std::vector<std::int64_t> shards;  ///< The size of each but the common one.
  Capacity capacity;
};

struct Heartbeat {
  bool working = false;       ///< On its own device, as against waiting for others.
  std::int64_t progress = 0;  ///< Rises with each piece of work.
  Account account;
  Vitals vitals;
};

// Agents

/// What an agent tells a worker that it spawns.
struct WorkerConfig {
  std::string coordinator;
  std::string token;
  WorkerHello hello;
  int threads = 0;       ///< As the user gave them, or 0.
  int fair_threads = 1;  ///< Its share of the allowed cores.
  bool shares_gpu = false;
  std::string advertise;
  std::string data_path;     ///< Stands in for the job's `data.path`, unless empty.
  std::uint64_t memory = 0;  ///< Its share of its device's, which the job must fit in; 0 for no limit.
  std::vector<int> cpus;     ///< What it is pinned to; empty for no pinning.
  int sharers = 1;           ///< How many of its agent's workers are on its device.
  bool shares_disk = false;  ///< Its agent is the coordinator's own, so it reads and writes checkpoints itself.
};

/// The coordinator's heartbeat to an agent: the pids of its workers that have a link, and of those among them that have
/// taken the job further than it had ever been.
struct WorkerList {
  std::vector<int> present;
  std::vector<int> proven;
};

/// Kill and replace this worker.
struct Dismiss {
  int pid = 0;
  std::string reason;
};

struct Exited {
  int pid = 0;
  std::string fate;  ///< As in "was killed by SIGKILL".
  bool replaced = false;
};

/// Asks for the agent's workers to be let go, once nothing would be lost with them.
struct Leaving {};

/// `troupe doctor` joins as an agent without workers, and asks this. A ClusterInfo answers.
struct InfoRequest {};

struct ClusterInfo {
  std::uint64_t data = 0;                        ///< The fingerprint.
  std::map<std::string, std::string> addresses;  ///< By the names of the workers that have been in a generation.
};

// Generations

/// Drop the open step and the communicator, and report.
struct Halt {
  Generation generation;
  Step logged;
  bool opens_rendezvous = false;
};

struct Halted {
  Generation generation;
  Holding holding;
  Holding voted;        ///< What it would hold if the step that it last voted for were committed; else no shards.
  bool uniform = true;  ///< As in the Form of what it holds.
  std::vector<StepRecord> records;  ///< Of its steps after `Halt::logged`, as far as it still has them.
  std::string address;
  std::string rendezvous;
};

/// Join this group, and take on your shards of the state that it starts from.
struct Form {
  enum class Source : std::uint8_t { members, checkpoint, seed };

  Generation generation;
  int rank = 0;
  int size = 1;
  std::string parent;  ///< The address of `collective::parent_of(rank)`.
  std::string rendezvous;
  std::string ticket;
  Version version;
  Source source = Source::members;
  std::vector<Owners> placement;  ///< Empty if all own everything.
  std::string checkpoint;         ///< Its name, for a Request.
  std::vector<int> fetched;       ///< The shards that this rank reads from that.
  std::vector<Move> moves;        ///< To and from this rank. Without Ownership, all get one that names who broadcasts.
  bool uniform = true;            ///< One kind of device has made the state, so its copies must be equal to the bit.
};

/// The worker's communicator has failed.
struct Broken {
  Generation generation;
  int peer = -1;  ///< The rank at the other end, if that is known.
  std::string cause;
};

// Work

/// Train on, through step `last`. Micro-batches are assigned evenly until a Commit says otherwise.
struct Assign {
  Generation generation;
  Step last;
  Range traced;  ///< The steps of which spans are wanted.
};

/// A vote: this worker holds all that it needs of the step's summed gradient.
struct Reduced {
  Generation generation;
  StepRecord record;
  Duration computed{};               ///< How long its micro-batches took,
  Duration waited{};                 ///< and how long it waited after them.
  std::vector<ShardDigest> digests;  ///< Now and then, of the state before the step.
};

/// The job's own environment or reward has failed, so this worker cannot finish its step or its evaluation.
struct Faulted {
  Generation generation;
  std::string cause;
  bool doubtful = false;  ///< Its state has just come from a peer, and so may be garbage.
};

struct Commit {
  Generation generation;
  Step step;
  Duration reducing{};    ///< The shortest wait of any voter: what the others waited beyond it, they waited for a peer.
  bool reassign = false;  ///< Later steps have another assignment, which rank 0 broadcasts
  Assignment assignment;  ///< and alone is sent.
};

/// The steps that a lone worker has committed by itself.
struct Committed {
  Generation generation;
  std::vector<StepRecord> records;
};

/// Portions beyond the schedule's are empty. They make every worker answer, which is an evaluation's vote.
struct Evaluate {
  Generation generation;
  Range portions;
  std::int64_t rounds = 0;  ///< The most micro-batches that any rank has.
};

struct Tallied {
  Generation generation;
  std::int64_t portion = 0;
  Tally tally;
};

/// Once step `after` is done and no other is open, copy these shards and send them to the coordinator.
struct Snapshot {
  Generation generation;
  std::string save;
  std::int64_t part = 0;  ///< Tells this worker's from the others'.
  std::vector<int> shards;
  Step after;
  Version version;  ///< For a halted worker, which may first have to apply the step that it voted for.
};

struct Snapped {
  Generation generation;
  Step step;
  std::vector<ShardDigest> digests;
};

// A checkpoint's bytes, on a link of their own. It begins with a Request, and an Outcome ends it.

/// For the files of a save, or of the checkpoint that a generation starts from.
struct Request {
  std::string name;
};

struct Access {
  std::string folder;  ///< For a worker that shares the coordinator's disk.
  int window = 1;      ///< How many Chunks or Wants any other may leave unanswered.
};

struct Want {
  std::string name;
  FilePiece place;
};

/// Answers a Want, or is answered by Stored. One without bytes only shows progress.
struct Chunk {
  std::string name;
  FilePiece place;
  Bytes bytes;
};

struct Stored {};

/// A worker's part of a save is in the files, unless it has a fault.
struct Written {
  std::string name;
  std::int64_t part = 0;
  std::vector<FilePiece> pieces;
  std::string fault;
  bool refused = false;  ///< The fault is the disk's, and may pass.
};

using Message =
    std::variant<AgentHello, WorkerHello, Outcome, Welcome, Ready, Heartbeat, WorkerConfig, WorkerList, Dismiss, Exited,
                 Leaving, Halt, Halted, Form, Broken, Assign, Reduced, Commit, Committed, Evaluate, Tallied, Snapshot,
                 Snapped, Request, Access, Want, Chunk, Stored, Written, InfoRequest, ClusterInfo, Account, Faulted>;

Bytes encode(const Message& message);

/// Nothing, unless the frame is a well-formed message.
std::optional<Message> decode(ByteView frame);

/// The far end of a link, as an address.
template <class To>
To remote(std::shared_ptr<Link> link) {
  return To([link = std::move(link)](auto message) { link->send(encode(std::move(message))); });
}

/// Calls `handler` with the message if it takes that type, and says whether it does.
template <class Handler>
bool handle(Message message, const Handler& handler) {
  return std::visit(
      [&]<class M>(M& alternative) {
        if constexpr (std::is_invocable_v<Handler, M>) handler(std::move(alternative));
        return std::is_invocable_v<Handler, M>;
      },
      message);
}

using detail::Match;

}  // namespace troupe::actors
