#pragma once

// The protocol of docs/failures.md.
//
// - `step_` is the log's last step. Each step is logged once, in order, and a generation cuts the log back to the step
//   that it starts from.
// - A group's step commits only when every member has voted for it.
// - Start-up, a join, a leave, a loss, a broken link and a stop all take one path: `regroup`, then `advance`.
// - News only changes what it knows. `next_action` then says what to do.
// - A worker's shards change only with a commit, so a generation that breaks up while shards move loses none.
// - What it sends to one worker for a step does not grow with their number, but for a new assignment, which goes to
// one.
// - Whatever a worker says of an earlier generation is dropped.

#include <map>
#include <unordered_map>

#include "actors/coordinator/balancer.hpp"
#include "actors/coordinator/decisions.hpp"
#include "actors/coordinator/next_action.hpp"
#include "actors/coordinator/saves.hpp"
#include "actors/runtime/actor.hpp"

namespace troupe::actors {

struct Quorum {
  int min_workers = 1;
  int expected = 1;    ///< How many the first generation waits for, for a while.
  bool local = false;  ///< The only agent is in this process, so no worker has outlived an earlier coordinator.
};

/// Forms the generations, assigns the work, and commits each step.
class Learner : public Actor {
 public:
  struct Options {
    Quorum quorum;
    std::optional<Range> trace;  ///< The steps to trace; if empty, the first few that this coordinator assigns.
    Address<Expel, Release, Proven> membership;
    Address<StateChanged, Began, Assigned, Stepped, Tallies> metrics;
    Saves::ToLog log;
    Saves::ToCheckpointer checkpointer;
  };

  Learner(Mailbox& mailbox, const Run& run, Options options);

  void on(const Joined& joined);
  void on(const Left& left);
  void on(const Departing& departing);
  void on(const Vacated& vacated);
  void on(const Loading& /*loading*/) { short_handed_for_ = {}; }
  void on(const Stop& stop);
  void on(const FolderRenewed& renewed);
  void on(FromWorker from);
  void on(const Evaluation& evaluation);
  void on(const SaveEnded& ended);
  void on(const Loaded& loaded);

  /// Of an actor that this one supervises.
  void on(const Outcome& outcome) { finish(outcome); }

 private:
  struct Member {
    Slot slot;
    ToWorker address;
    std::string host;
    std::string arithmetic;  ///< With its threads: all that decides how it rounds.
    Capacity capacity;
    bool departing = false;
    Heartbeat heartbeat;
    int rank = -1;  ///< -1 until a generation takes it in.
    std::optional<Halted> report;
  };

  struct Vote {
    Reduced reduced;
    Time heard;
  };

  /// All that ends with a generation.
  struct Group {
    std::vector<MemberId> ranks;  ///< Those who are departing come last.
    std::size_t reports = 0;
    Phase phase = Phase::halted;
    Decision<Origin> origin;
    std::optional<std::vector<Owners>> placement;  ///< Nothing if the members lack the memory.
    Holders holders;                               ///< Of the last committed step.
    std::optional<Balancer> balancer;
    Step assigned;
    bool has_committed = false;
    bool proven = false;
    std::map<int, Vote> votes;              ///< By rank.
    std::map<std::int64_t, Tally> tallies;  ///< By portion, during an evaluation.
    std::size_t snapshots_awaited = 0;
    std::map<int, std::vector<ShardDigest>> snapshots;  ///< By rank.
    std::vector<Complaint> complaints;
  };

  void advance();
  LearnerState state() const;
  bool perform(Action action);

  // Changes of members, in learner_generations.cpp
  void regroup();
  void close_ranks(int gap, bool reported);
  void hear(Member& member, Halted halted);
  void find_origin();
  void place_shards();
  bool only_leavers_hold() const;
  LearnerState::WhileHalted halted_state() const;
  void release_leavers();
  void form();
  void send_form(Form order);
  std::string describe_exposure() const;
  bool is_uniform() const;

  // Steps
  void assign();
  void hear(const Member& member, Reduced vote);
  bool balance(Step step, std::span<const Duration> times);
  void announce_assignment(bool by_speed);
  void hear(const Member& alone, Committed committed);
  void commit(Stepped stepped);
  void log(Stepped stepped);
  void evaluate();
  void hear(const Member& member, Tallied tallied);

  // Saves, in learner_saves.cpp
  std::optional<Saves::Occasion> due_save() const;
  void save(Saves::Occasion occasion);
  void hear(const Member& member, Snapped snapped);
  void expect_equal_copies(const std::map<int, std::vector<ShardDigest>>& digests, Step step);

  // Closing messages, in learner_end.cpp
  void end_early(const Origin& origin);
  std::string summary() const;
  std::string describe_best() const;

  // Trouble, in learner_watch.cpp
  void tick();
  void break_up_stall();
  void hear(const Member& member, const Broken& broken);
  void hear(const Member& member, const Faulted& faulted);
  void retry_or_expel();
  void expel(MemberId id, const std::string& reason);
  void remove(MemberId id);

  Member& at_rank(int rank) { return members_.at(group_.ranks.at(rank)); }
  bool departs(int rank) const { return members_.at(group_.ranks.at(rank)).departing; }
  bool formed() const { return group_.phase > Phase::halted; }
  bool short_of_workers() const { return staying() < options_.quorum.min_workers || lacks_memory_; }
  bool pausing() const { return stopping_ || short_of_workers(); }
  int shard_count() const { return static_cast<int>(shard_sizes_.size()) + 1; }
  Step assignable() const;
  int size() const { return static_cast<int>(group_.ranks.size()); }
  std::int64_t portions() const { return std::max<std::int64_t>(run_.schedule.portions(), size()); }
  int staying() const;
  bool awaits_reports() const { return group_.phase == Phase::halting; }
  bool awaits_first_workers() const;
  bool owes_evaluation() const;
  bool at_end() const { return step_ == run_.schedule.last_step() || early_stopping_.ends_at(step_); }
  bool awaits_workers() const;

  const Run& run_;
  Options options_;
  Saves saves_;
  std::unordered_map<MemberId, Member> members_;
  Job::Sharding sharding_;
  std::vector<std::int64_t> shard_sizes_;
  Generation generation_;
  Version committed_;
  Group group_;

  Step step_;
  Step furthest_;
  std::optional<Evaluation> evaluation_;  ///< The latest.
  bool scoring_ = false;                  ///< An evaluation is on its way into the log.
  EarlyStopping early_stopping_;
  BestScore best_;
  int skipped_in_a_row_ = 0;

  bool gathering_ = true;  ///< The first workers, or those of an earlier coordinator, still have time to come.
  std::optional<Stop> stopping_;
  bool lacks_memory_ = false;  ///< Those who stay cannot hold the state between them.
  bool recovering_ = false;
  bool retried_ = false;  ///< The group has been formed anew over a failed link, and has committed nothing since.
  Duration gathered_for_{};
  Duration short_handed_for_{};
  Duration still_for_{};
};

}  // namespace troupe::actors
