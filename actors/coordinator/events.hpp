#pragma once

// What the actors of the coordinator say to each other.

#include "actors/messages.hpp"
#include "run/checkpoints.hpp"

namespace troupe::actors {

/// One worker for as long as one link lasts. Later links have higher numbers.
enum class MemberId : std::int64_t {};

using ToWorker = Address<Halt, Form, Assign, Commit, Evaluate, Snapshot>;

// To the Learner

struct Joined {
  MemberId id{};
  Slot slot;
  ToWorker worker;
  std::string host;
  Ready ready;
};

struct Left {
  MemberId id{};
};

/// These would like to be released.
struct Departing {
  std::vector<MemberId> ids;
};

/// An agent has given up on a worker, so there is one less to wait for.
struct Vacated {};

/// A worker that is still loading the job has come further, so it is worth waiting for.
struct Loading {};

struct FromWorker {
  MemberId id{};
  Message message;
};

/// Save, and end the job early.
struct Stop {
  std::string reason;
  Outcome::Code code = Outcome::Code::stopped;
};

/// The run folder is gone with all its checkpoints, and a new one has taken its place.
struct FolderRenewed {};

struct SaveEnded {
  std::string name;
  std::string fault;     ///< Empty if the checkpoint is on disk.
  bool refused = false;  ///< The fault is the disk's, and may pass.
  Checkpoints::Inventory inventory;
};

/// The newest intact checkpoint can be read under this name.
struct Loaded {
  std::string name;
  Checkpoints::Inventory inventory;
};

// To Membership

/// The worker has been dropped for this reason, and its process is to be replaced.
struct Expel {
  MemberId id{};
  std::string reason;
};

struct Release {
  MemberId id{};
};

/// These have taken the job further than it had ever been.
struct Proven {
  std::vector<MemberId> ids;
};

// To the MetricProcessor

struct StateChanged {
  Status::State state{};
};

/// A generation goes on from this step.
struct Began {
  Step step;
  bool recovered = false;
  std::string origin;
  std::string exposure;  ///< What is less safe than the job has asked for, if anything.
};

/// How many of a step's micro-batches each worker gets from now on.
struct Assigned {
  std::vector<std::pair<Slot, std::int64_t>> shares;
  std::string description;
  bool by_speed = false;
};

struct Stepped {
  std::vector<StepRecord> records;
  std::vector<std::pair<Slot, Duration>> lags;  ///< See `find_lags`.
};

/// One for each portion. The answer is an Evaluation, once that is in the log.
struct Tallies {
  Step step;
  std::vector<Tally> portions;
};

struct Roster {
  std::vector<Status::Worker> workers;
  std::map<std::string, std::string> devices;  ///< The names of theirs, by identity. Those who share one count it once.
};

struct MembersChanged {
  enum class Change : std::uint8_t { joined, left, lost };

  std::string reason;
  int workers = 0;
  double time = 0;
  Change change = Change::joined;
  Status::Worker newcomer;
};

/// The disk has refused a save that the job cannot do without, and it will be tried again.
struct SaveDelayed {
  std::string fault;
};

struct Spent {
  Slot slot;
  Account account;
  std::optional<Vitals> vitals;
};

// To the Reporter

struct Traced {
  Slot slot;
  std::vector<Span> spans;
};

// To the Checkpointer

/// Workers will send these parts of a save. Any earlier one is forgotten.
struct Expect {
  std::string name;
  std::vector<MemberId> parts;
};

/// The save is of this step. It comes by way of the MetricProcessor, which first gets the log to the disk.
struct Publish {
  std::string name;
  Step step;
  Scores scores;
  std::optional<StoppingState> stopping_state;
  bool final = false;
  std::string fault;  ///< Of the log.
};

/// The sender of a part is gone, so unless that is written it never will be.
struct Abandon {
  std::string name;
  MemberId part{};
};

/// No Publish will come.
struct Cancel {
  std::string name;
};

struct Load {
  int readers = 1;
};

struct FromClient {
  std::shared_ptr<Link> link;
  Message message;
};

}  // namespace troupe::actors
