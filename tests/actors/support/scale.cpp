#include "tests/actors/support/scale.hpp"

#include <fmt/format.h>

#include "tests/actors/support/simulation.hpp"

namespace troupe::toy {
namespace {

using namespace actors;
using namespace std::chrono_literals;
using simulated::Process;

constexpr int micro_batches_each = 4;
constexpr int warm_up = 2;  ///< Steps, by the end of which all have joined.
constexpr Duration step_time = 1s;

class Fleet {
 public:
  explicit Fleet(const ScaleOptions& options) : options_(options) {
    const int workers = options.machines * options.workers_each;
    simulation_.settings = {fmt::format("train.steps={}", warm_up + options.steps),
                            fmt::format("train.batch={}", workers * micro_batches_each),
                            "train.micro_batch=1",
                            "train.exact=false",
                            "cluster.dead_after=5s",
                            "cluster.stuck_after=5min"};
    simulation_.toy.train_samples = 1'000'000'000;
    simulation_.min_workers = workers - (2 * options.workers_each);
    simulation_.micro_batch_time = {};
    simulation_.on_accumulate = [](Process& process, MicroBatch) { process.spend(step_time / micro_batches_each); };
  }

  ScaleReport run() {
    const Process& coordinator = simulation_.start_coordinator();
    for (int machine = 0; machine < options_.machines; ++machine) agents_.push_back(&start_agent(machine));
    simulation_.run_until_step(warm_up);
    const Process::Usage before = coordinator.usage();
    const Time began = coordinator.now();
    fail_in(options_.between_failures / 2);
    schedule().run_until([&] { return simulation_.furthest().number >= warm_up + options_.steps; },
                         10 * options_.steps * step_time);
    const Process::Usage after = coordinator.usage();
    const double steps = options_.steps;
    ScaleReport report{.failures = std::exchange(failures_, -1),
                       .messages_a_step = static_cast<double>(after.frames - before.frames) / steps,
                       .bytes_a_step = static_cast<double>(after.bytes - before.bytes) / steps,
                       .cpu_seconds_a_step = to_seconds(after.cpu - before.cpu) / steps,
                       .share_training = steps * to_seconds(step_time) / to_seconds(coordinator.now() - began)};
    report.fault = simulation_.run_until_ended(coordinator) ? simulation_.verdict() : "the job did not finish";
    return report;
  }

 private:
  simulated::Schedule& schedule() { return simulation_.world().schedule(); }
  static std::string name_of(std::uint64_t machine) { return fmt::format("node-{}", machine); }
  Process& start_agent(std::uint64_t machine) {
    return simulation_.start_agent(name_of(machine), options_.workers_each);
  }

  void fail_in(Duration delay) {
    schedule().after(delay, [this] {
      if (failures_ < 0) return;
      strike(failures_++ % 3, schedule().pick(agents_.size()));
      fail_in(options_.between_failures);
    });
  }

  void strike(int kind, std::uint64_t machine) {
    Process& worker = *simulation_.workers(name_of(machine)).at(0);
    if (kind == 0) return worker.kill();
    if (kind == 1) return worker.freeze();
    agents_[machine]->kill();
    schedule().after(options_.between_failures / 6, [this, machine] { agents_[machine] = &start_agent(machine); });
  }

  ScaleOptions options_;
  Simulation simulation_;
  std::vector<Process*> agents_;
  int failures_ = 0;  ///< So far, or -1 once the measuring is over.
};

}  // namespace

ScaleReport run_at_scale(const ScaleOptions& options) { return Fleet(options).run(); }

}  // namespace troupe::toy
