#pragma once

#include "actors/runtime/page.hpp"
#include "actors/runtime/simulated/transport.hpp"
#include "run/run_folder.hpp"
#include "tests/actors/support/toy.hpp"

namespace troupe::toy {

/// A line of the log: its numbers, with 1 for true, and its texts.
struct Event {
  std::map<std::string, double> numbers;
  std::map<std::string, std::string> texts;
};

/// The real coordinator, agents and workers on the toy, in a simulated world. The coordinator's machine is "head", and
/// workers there share its disk.
class Simulation {
 public:
  using Process = actors::simulated::Process;

  /// The job has 30 exact steps of up to 4 micro-batches, 7 to an epoch; it drops the silent after 1 s, the stuck after
  /// 4 s, and has 60 s of patience. `settings` override that.
  explicit Simulation(std::uint64_t seed = 1, std::vector<std::string> settings = {});

  /// These apply to the processes started afterwards.
  std::vector<std::string> settings;
  Options toy;
  std::string build = "this-build";
  std::string token = "token";
  int min_workers = 1;
  int expected_workers = 1;  ///< As under Slurm, where the coordinator knows how many will come.
  std::size_t memory = 0;    ///< Each worker's; 0 for no limit.
  int threads = 0;
  std::optional<Range> trace;
  Device device;
  std::string device_name;
  std::function<std::string(const std::string& machine)> arithmetic_on = [](const std::string&) { return "toy"; };
  std::map<std::string, std::string> nccl;  ///< Settings.
  run::Duration micro_batch_time = std::chrono::milliseconds(10);
  run::Duration load_time{};      ///< Of a worker,
  run::Duration load_progress{};  ///< and for how much of it that shows progress.

  /// Called in a worker for each micro-batch; it may throw, or spend time.
  std::function<void(Process&, MicroBatch)> on_accumulate = [](Process&, MicroBatch) {};

  /// The same for each group that it acts for.
  std::function<void(Process&, Step, std::int64_t group)> on_act = [](Process&, Step, std::int64_t) {};

  /// Called in a worker after each update, with one of its weights, which it may spoil.
  std::function<void(Process&, Step, float&)> on_update = [](Process&, Step, float&) {};

  Process& start_coordinator();
  Process& start_agent(const std::string& machine, int workers = 1);

  /// As SIGTERM, to a coordinator or an agent.
  void terminate(Process& process);

  /// The living ones, oldest first.
  std::vector<Process*> workers(const std::string& machine = "") const;

  /// These say whether it came to that within ten minutes.
  bool run_until(const std::function<bool()>& done);
  bool run_until_step(std::int64_t step);
  bool run_until_ended(const Process& process);
  void run_for(run::Duration time) { world_.schedule().run_for(time); }

  actors::simulated::World& world() { return world_; }
  actors::simulated::MemoryDisk& disk() { return world_.disk("head"); }
  const run::RunFolder& folder() const { return folder_; }
  run::Status status();
  std::vector<Event> events(std::string_view kind);
  std::vector<std::string> checkpoints() { return disk().list(folder_.checkpoints()); }
  actors::Page page(std::string_view path) const { return page_(path); }
  std::string scrape() const { return page("/metrics").body; }
  std::string transcript() const;

  /// The furthest step that any replica has applied.
  Step furthest() const { return furthest_; }

  /// How many steps have been applied again by a replica that had to go back.
  int replayed() const { return replayed_; }

  /// What is wrong with the finished run, or nothing: each step must be in the log once, with the loss of a plain loop;
  /// each evaluation likewise; and every replica, after every step, and the saved model must have that loop's weights.
  std::string verdict();

 private:
  Config config() const;
  const Course& course();
  bool agree(double value, double expected);
  void check_weight(Step step, std::int64_t index, float weight, std::string_view whose);
  actors::simulated::World::Program worker_program(const run::Bytes& worker_config);

  run::RunFolder folder_{"/run"};
  std::optional<Course> course_;
  bool exact_ = true;
  std::string first_fault_;
  Step furthest_;
  int replayed_ = 0;
  std::set<int> worker_pids_;
  std::map<int, std::function<void()>> on_terminate_;
  std::map<std::string, std::pair<std::string, Options>> machines_;  ///< Each one's build and data.
  std::function<actors::Page(std::string_view)> page_;
  actors::simulated::Fabric fabric_;
  actors::simulated::World world_;
};

}  // namespace troupe::toy
