#pragma once

// - Work is done one micro-batch or one segment of a pass at a time, with a look at the mailbox in between, so a Halt
//   never waits for a step.
// - After a commit, all ranks take collectives in one order: the weights, a new assignment, an evaluation, the next
//   step. If the job averages its weights, an evaluation and the step after it each begin by gathering their own.
// - Orders and news of any generation but the one last halted for are dropped.

#include <deque>

#include "actors/uplink.hpp"
#include "actors/worker/share_of_steps.hpp"
#include "actors/worker/state_files.hpp"
#include "actors/worker/worker_stats.hpp"
#include "run/schedule.hpp"

namespace troupe::actors {

/// A job as one worker has loaded it.
struct LoadedJob {
  Job job;
  std::unique_ptr<Workload> workload;
};

/// The same with its sharding settled, and what Ready says of that.
struct PlannedJob : LoadedJob {
  Capacity capacity;
  std::string reason;
};

/// Owns a replica, and does the learner's orders on it, on a thread of its own.
class DeviceWorker : public Actor {
 public:
  struct Options {
    std::function<PlannedJob(const Welcome&)> load;
    Device device;
    std::string arithmetic;
    int threads = 0;  ///< As in a WorkerConfig.
    int fair_threads = 1;
    WorkerStats* stats = nullptr;
    ToCoordinator learner;
    Address<Communicate> aggregator;
    ToClient client;
  };

  DeviceWorker(Mailbox& mailbox, Options options) : Actor(mailbox), options_(std::move(options)) {}

  void on(const Welcome& welcome);
  void on(const Disconnected& disconnected);

  void on(const Halting& halting);
  void on(const Form& form);
  void on(const Cleared& cleared);
  void on(const Fetched& fetched);
  void on(const Communicated& communicated);

  void on(const Assign& assign);
  void on(const Commit& commit);
  void on(const Evaluate& evaluate);
  void on(const Snapshot& snapshot);

 private:
  enum class Stage : std::uint8_t { halted, installing, between_steps, acting, computing, voting };
  enum class Prompts : std::uint8_t { owed, begun, answered };
  using Activity = Span::Activity;
  using AfterPass = std::function<void(const Ownership::PassResult&, Duration busy)>;

  /// Breaks off long work in a replica once its generation has ended.
  struct Interruption {};

  /// All that ends with a generation.
  struct Orders {
    Generation generation;
    CollectiveQueue queue;
    Stage stage = Stage::halted;
    Form form;
    std::int64_t aborts = 0;  ///< Before the form.
    std::optional<ShardReader> reader;
    std::optional<ShareOfSteps> steps;
    Step last;                                         ///< That has been assigned.
    std::map<Step, std::vector<SampleFault>> damaged;  ///< Until the step has its record.
    Range portions;
    std::int64_t idle_rounds = 0;  ///< Of the evaluation, in which this worker only serves.
    Tally tally;                   ///< Of the first portion, so far,
    std::size_t tallied = 0;       ///< and of how many micro-batches.
    Prompts prompts = Prompts::answered;
    std::optional<Snapshot> snapshot;
    bool has_given_last_account = false;
    Reduced vote;
    Duration acted{};                        ///< Within the open step.
    std::optional<std::int64_t> not_finite;  ///< The first micro-batch of the step's rounds whose loss was not.
    std::optional<Commit> reassign;
  };

  bool in(Generation generation) const { return orders_ && orders_->generation == generation; }
  bool alone() const { return is_alone(orders_->form); }
  Replica& replica() const { return state_->replica(); }
  Step done() const { return state_->holding().version.step; }
  std::function<void()> progress() const {
    return [stats = options_.stats] { stats->note_progress(); };
  }
  void prepare(const Welcome& welcome);
  void catch_up(Version version);
  void receive_shards();
  void installed();

  void wake();
  bool advance();
  void break_off_if_halted() const;
  void give_up();
  void reassign();
  void take_snapshot();
  void answer_prompts();
  void evaluate();
  void report_portion();

  // Steps, in device_worker_steps.cpp
  void begin_step();
  void act();
  void compute();
  void compute_round(Step step);
  void run_pass(const Span& what, AfterPass after, Duration busy = {});
  void commit_alone(Step step);
  void await_sum();
  void vote();
  void gather_weights();
  bool use_average(bool wanted);
  void collect_results(std::size_t leave);
  StepRecord record_of(Step step);
  void blame(StepRecord& record);
  void remember(const StepRecord& record);
  void report();
  void send_unreported();

  /// Runs `job` on the replica, accounts for the time before it and in it, and returns the time in it.
  Duration work(const Span& what, const std::function<void()>& job);
  void work(const std::function<void()>& job) { work({Activity::state, done()}, job); }
  Duration lap_of_waiting(const Span& what);
  Duration lap();

  Options options_;
  Welcome welcome_;
  PlannedJob loaded_;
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
