#pragma once

// - The replica's state changes only by a committed step or by a whole copy, and `label_` changes with it.
// - Work is done one micro-batch at a time, with a look at the mailbox in between, so a Halt never waits for a step.
// - Orders and news of any generation but the one last halted for are dropped.

#include <deque>

#include "actors/calendar.hpp"
#include "actors/uplink.hpp"
#include "actors/worker/pulse.hpp"
#include "actors/worker/share_of_steps.hpp"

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
    std::function<LoadedJob(const std::string& job)> load;
    Device device;
    std::string arithmetic;
    int threads = 0;  ///< As in a Brief.
    int fair_threads = 1;
    Pulse* pulse = nullptr;
    ToCoordinator learner;
    Address<Reduce> reducer;
    Address<Share> sharer;
    Address<Deliver, Fetch> courier;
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
  void on(const Evaluate& evaluate);
  void on(const Snapshot& snapshot);

 private:
  enum class Stage : std::uint8_t { halted, installing, between_steps, computing, reducing, voting };

  /// All that ends with a generation.
  struct Orders {
    Generation generation;
    Stage stage = Stage::halted;
    Form form;
    std::optional<ShareOfSteps> steps;
    Range portions;
    Tally tally;              ///< Of the first portion, so far,
    std::size_t tallied = 0;  ///< and of how many micro-batches.
    std::optional<std::string> snapshot;
    Reduced vote;
  };

  bool in(Generation generation) const { return orders_ && orders_->generation == generation; }
  bool alone() const { return orders_->form.addresses.size() == 1; }
  void prepare(const Welcome& welcome);
  void make_replica();
  void share(const std::function<Bytes()>& contribution);
  void overwrite(ByteView parcel);
  void installed();
  std::function<void(std::uint64_t)> size_check() const;

  void wake();
  bool advance();
  void compute();
  void evaluate();
  void take_snapshot();

  void update(Step step, bool skipped = false);
  void collect_results(std::size_t leave);
  StepRecord record_of(Step step);
  void blame(StepRecord& record);
  void remember(const StepRecord& record);
  void report();
  void send_unreported();

  /// Runs `job` on the replica, and accounts for the time before it and in it.
  void work(const std::function<void()>& job);
  Duration lap();

  Options options_;
  Welcome welcome_;
  LoadedJob loaded_;
  std::optional<Calendar> calendar_;
  int threads_ = 0;
  std::unique_ptr<Replica> replica_;
  Label label_;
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
