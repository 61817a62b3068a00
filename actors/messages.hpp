#pragma once

// What the processes of a job say to each other. messages.capnp has the same structs, with fields of the same names,
// and docs/failures.md tells the protocol.

#include <compare>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "actors/runtime/environment.hpp"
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

/// Names a replica's state: equal versions mean equal bytes. A replica that has just been made has the lowest.
struct Version {
  Generation generation;  ///< The last to install or commit it.
  Step step;

  auto operator<=>(const Version&) const = default;
};

/// How much of its versioned state a worker has. Where there are owners, a state is in their slices.
struct Holding {
  bool whole = true;
  bool slice = false;  ///< It has one of the slices,
  int slices = 1;      ///< of which the version's generation made this many.
  bool voted = false;  ///< It has kept the next step's gradient, and can still apply that to its slice.
};

/// Each rank's run of the micro-batches of a step.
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
};

struct Welcome {
  Deadlines deadlines;
  std::string run;
  std::string job;
  std::string admission;  ///< For Ready to repeat, so that it cannot be taken for the answer to another Welcome.
  Slot slot;
  int threads = 0;  ///< What an exact run has settled on, or 0.
  bool shares_gpu = false;
  int planned_workers = 1;  ///< How many the job starts with, and so share out an optimizer.
};

/// The worker has built its replica, so nobody will have to wait for it.
struct Ready {
  std::string admission;
  std::uint64_t data = 0;  ///< The fingerprint.
  std::string arithmetic;
  int threads = 0;  ///< 0 on a GPU, where they do not touch the result.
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
  std::uint64_t memory = 0;  ///< Its share of its device's, which the job must fit in; 0 if that has been checked.
  std::vector<int> cpus;     ///< What it is pinned to; empty for no pinning.
  int sharers = 1;           ///< How many of its agent's workers are on its device.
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
  Version version;
  std::vector<StepRecord> records;  ///< Of its steps after `Halt::logged`, as far as it still has them.
  std::string address;
  std::string rendezvous;
  Holding holding;
};

/// Join this group, and take on the state that it starts from. Its size does not grow with the group's.
struct Form {
  enum class Source : std::uint8_t { member, owners, checkpoint, seed };

  Generation generation;
  int rank = 0;
  int size = 1;
  std::string parent;  ///< The address of `collective::parent_of(rank)`.
  std::string rendezvous;
  std::string ticket;
  Step step;
  Source source = Source::member;
  int root = -1;       ///< Has the state or gets it from the source, and broadcasts it; -1 if nobody has to.
  bool holds = false;  ///< This worker has the state, or one of the owners' slices.
  std::string parcel;  ///< The checkpoint.
};

/// Rank 0 has the state that the generation starts from.
struct Installed {
  Generation generation;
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
  Duration computed{};  ///< How long its micro-batches took,
  Duration waited{};    ///< and how long it waited after them.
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
};

struct Tallied {
  Generation generation;
  std::int64_t portion = 0;
  Tally tally;
};

/// Copy the state as soon as no step is open, and send it to the coordinator under this name.
struct Snapshot {
  Generation generation;
  std::string parcel;
  bool together = false;  ///< All ranks have this order, and pass their slices to rank 0
  Step after;             ///< once this step is done.
};

struct Snapped {
  Generation generation;
  Step step;
};

// Parcels: a whole state, on a link of its own that begins with Request or Offer. Its receiver asks for each chunk.

struct Request {
  std::string parcel;
};

struct Offer {
  std::string parcel;
  std::uint64_t size = 0;
  std::string fault;  ///< Why there will be no parcel, unless empty.
};

struct Want {
  std::uint64_t offset = 0;
};

struct Chunk {
  Bytes bytes;
};

using Message =
    std::variant<AgentHello, WorkerHello, Outcome, Welcome, Ready, Heartbeat, WorkerConfig, WorkerList, Dismiss, Exited,
                 Leaving, Halt, Halted, Form, Installed, Broken, Assign, Reduced, Commit, Committed, Evaluate, Tallied,
                 Snapshot, Snapped, Request, Offer, Want, Chunk, InfoRequest, ClusterInfo, Account>;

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
