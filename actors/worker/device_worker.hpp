#pragma once

// - Work is done one micro-batch at a time, with a look at the mailbox in between, so a Halt never waits for a step.
// - After a commit, all ranks take collectives in one order: the parameters, a new assignment, a snapshot, the next
// step.
// - Orders and news of any generation but the one last halted for are dropped.

#include <deque>

#include "actors/uplink.hpp"
#include "actors/worker/local_state.hpp"
#include "actors/worker/share_of_steps.hpp"
#include "actors/worker/worker_stats.hpp"
#include "run/schedule.hpp"

namespace troupe::actors {

/// A job as one worker has loaded it.
struct LoadedJob {
  Job job;
  std::unique_ptr<Workload> workload;
};

/// Owns a replica, and does the learner's orders on it, on a thread of its own.
class DeviceWorker : public Actor {
 public:
  struct Options {
    std::function<LoadedJob(const Welcome&)> load;
    Device device;
    std::string arithmetic;
    int threads = 0;  ///< As in a WorkerConfig.
    int fair_threads = 1;
    WorkerStats* stats = nullptr;
    ToCoordinator learner;
    Address<Reduce> reducer;
    Address<Distribute, Share> sharer;
    Address<Deliver, Fetch> client;
  };

  DeviceWorker(Mailbox& mailbox, Options options) : Actor(mailbox), options_(std::move(options)) {}

  void on(const Welcome& welcome);
  void on(const Disconnected& disconnected);

  void on(const Halting& halting);
  void on(const Form& form);
  void on(const Cleared& cleared);
  void on(const Fetched& fetched);
  void on(const Shared& shared);

  void on(const Assign& assign);
  void on(const Summed& summed);
  void on(const Commit& commit);
  void on(const Spread& spread);
  void on(const Evaluate& evaluate);
  void on(const Snapshot& snapshot);

 private:
  enum class Stage : std::uint8_t {
    halted,
    installing,
    between_steps,
    computing,
    reducing,
    measuring,
    voting,
    sharing
  };
  using Activity = Span::Activity;
  using Parcels = std::vector<Bytes>;

  /// All that ends with a generation.
  struct Orders {
    Generation generation;
    Stage stage = Stage::halted;
    Form form;
    std::optional<ShareOfSteps> steps;
    Step last;                                         ///< That has been assigned.
    std::map<Step, std::vector<SampleFault>> damaged;  ///< Until the step has its record.
    Range portions;
    Tally tally;              ///< Of the first portion, so far,
    std::size_t tallied = 0;  ///< and of how many micro-batches.
    std::optional<Snapshot> snapshot;
    bool has_given_last_account = false;
    Reduced vote;
    std::optional<Commit> reassign;
    std::function<void(const Parcels&)> after_sharing;
  };

  bool in(Generation generation) const { return orders_ && orders_->generation == generation; }
  bool alone() const { return orders_->form.size == 1; }
  Replica& replica() const { return state_->replica(); }
  Step done() const { return state_->version().step; }
  void prepare(const Welcome& welcome);
  void rule_on_vote();
  void gather_slices();
  void copy_from_root(const std::function<Bytes()>& contribution);
  void installed();
  void share(Range roots, const std::function<Bytes()>& contribution, bool keep,
             std::function<void(const Parcels&)> next);
  std::function<void(std::uint64_t)> size_check() const;

  void wake();
  bool advance();
  void reassign();
  void take_snapshot();
  void deliver(const std::function<LocalState::State()>& state);
  void evaluate();

  // Steps, in device_worker_steps.cpp
  void compute();
  void commit_alone(Step step);
  void vote();
  void collect_results(std::size_t leave);
  StepRecord record_of(Step step);
  void blame(StepRecord& record);
  void remember(const StepRecord& record);
  void report();
  void send_unreported();

  /// Runs `job` on the replica, and accounts for the time before it and in it.
  void work(const Span& what, const std::function<void()>& job);
  void work(const std::function<void()>& job) { work({Activity::state, done()}, job); }
  Duration lap_of_waiting(const Span& what);
  Duration lap();

  Options options_;
  Welcome welcome_;
  LoadedJob loaded_;
  std::optional<RunSchedule> schedule_;
  int threads_ = 0;
  std::optional<LocalState> state_;
  std::optional<Orders> orders_;
  bool awake_ = false;

  std::deque<StepRecord> records_;      ///< The latest, from which a restarted coordinator fills its log.
  std::deque<Step> unmeasured_;         ///< A lone worker's steps whose results it has not waited for yet,
  std::vector<StepRecord> unreported_;  ///< and those that it has not told the learner.
  Time next_report_;
  Time step_began_;
  Time lap_began_;
};

}  // namespace troupe::actors
