#include "tests/actors/support/chaos.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "tests/actors/support/simulation.hpp"

namespace troupe::toy {
namespace {

using namespace actors;
using namespace std::chrono_literals;
using simulated::Process;

class Chaos {
 public:
  Chaos(std::uint64_t seed, bool break_the_vote)
      : simulation_(seed), dice_(simulation_.world().schedule()), break_the_vote_(break_the_vote) {
    simulation_.world().tamper = [this](const Bytes& frame, Link& back) { return watch_the_wire(frame, back); };
    simulation_.settings = {
        any({"train.exact=true", "train.exact=true", "train.exact=false"}),
        any({"train.micro_batch=1", "train.micro_batch=2", "train.micro_batch=3", "train.micro_batch=8"}),
        any({"checkpoint.every=1", "checkpoint.every=4", "checkpoint.every=200ms", "checkpoint.every=1h"}),
        any({"checkpoint.keep=1", "checkpoint.keep=2", "checkpoint.best=loss"}),
        any({"eval.every=epoch", "eval.every=3", "eval.every=1000"}),
        any({"train.strategy=auto", "train.strategy=allreduce", "train.strategy=sharded",
             "train.strategy=fully_sharded", "train.strategy=fully_sharded", "train.strategy=central"}),
        any({"train.copies=1", "train.copies=2", "train.copies=2"}),
    };
    simulation_.toy.has_ownership =
        std::ranges::count(simulation_.settings, "train.strategy=auto") == 0 || dice_.one_in(2);
    if (dice_.one_in(4)) {
      simulation_.settings.insert(simulation_.settings.end(), {"eval.stop_on=loss", "eval.patience=2"});
      simulation_.toy.valid_truth = 0.3F;
    }
    if (std::ranges::count(simulation_.settings, "train.strategy=fully_sharded") == 0 && dice_.one_in(2))
      simulation_.toy.acts_every = any({1, 3});
    if (dice_.one_in(8)) simulation_.toy.poisoned_samples = {3};
    if (dice_.one_in(4)) simulation_.device = Device::cuda();  // Where a lone worker takes its results late.
    simulation_.micro_batch_time = any({1ms, 10ms, 30ms});
    int workers = 0;
    for (std::uint64_t count = 1 + dice_.pick(3); count > 0; --count) {
      machines_.push_back({count == 1 && dice_.one_in(2) ? "head" : fmt::format("node-{}", count), any({1, 1, 2})});
      workers += machines_.back().workers;
    }
    simulation_.min_workers = std::min(workers, any({1, 1, 2, 3}));
  }

  ChaosReport run() {
    ChaosReport report;
    operate();
    for (std::uint64_t left = 3 + dice_.pick(12); left > 0 && !finished(); --left, ++report.blows) {
      await_a_bad_moment();
      strike();
    }
    simulation_.run_for(dice_.up_to(2s));
    simulation_.world().heal();
    simulation_.disk().set_full(false);
    simulation_.disk().kill_after({});
    for (Process* const process : simulation_.world().processes()) process->thaw();

    const bool ended = dice_.run_until([&] { return finished(); }, 2min);
    report.transcript = simulation_.transcript();
    report.fault = ended ? simulation_.verdict() : "the job did not finish";
    // The operator's restarts would hide these.
    for (const std::string_view sign : {"a bug in Troupe", "damaged", "lacks steps", "malformed", "map::at", "optional",
                                        "_M_range", "exit 2", "compute wrongly"}) {
      if (report.fault.empty() && report.transcript.find(sign) != std::string::npos) {
        report.fault = fmt::format("a process said \"{}\"", sign);
      }
    }
    return report;
  }

 private:
  struct Machine {
    std::string name;
    int workers = 0;
    Process* agent = nullptr;
  };

  template <class T>
  T any(std::initializer_list<T> choices) {
    return std::data(choices)[dice_.pick(choices.size())];
  }

  bool finished() const {
    return coordinator_ != nullptr && coordinator_->outcome() &&
           coordinator_->outcome()->code == Outcome::Code::finished;
  }

  void operate() {
    if (finished()) return;
    if (coordinator_ == nullptr || !coordinator_->alive()) coordinator_ = &simulation_.start_coordinator();
    for (auto& [name, workers, agent] : machines_) {
      if (agent == nullptr || !agent->alive()) agent = &simulation_.start_agent(name, workers);
    }
    dice_.after(dice_.up_to(600ms), [this] { operate(); });
  }

  /// Most moments of a job are plain steps, so this often waits for a recovery, an evaluation or a save, or else
  /// follows the last misfortune so closely as to fall into the recovery from it.
  void await_a_bad_moment() {
    const Step goal = simulation_.furthest() + static_cast<std::int64_t>(dice_.pick(5));
    awaited_ = any<Message>({Halt(), Halted(), Form(), Reduced(), Commit(), Committed(), Tallied(), Snapshot(),
                             Snapped(), Request(), Access(), Chunk(), Written()})
                   .index();
    if (dice_.one_in(4)) awaited_.reset();
    dice_.run_until([&] { return !awaited_ || simulation_.furthest() > goal; }, 3s);
    simulation_.run_for(dice_.up_to(any<Duration>({100us, 2ms, 2 * simulation_.micro_batch_time})));
  }

  bool watch_the_wire(const Bytes& frame, Link& back) {
    if (!awaited_ && !break_the_vote_) return true;
    const Message message = decode(frame).value();
    if (message.index() == awaited_) awaited_.reset();
    if (!break_the_vote_) return true;

    constexpr Duration forged = -1ns;
    if (const auto* const vote = std::get_if<Reduced>(&message)) {
      back.send(encode(Commit{vote->generation, vote->record.step, forged}));
    }
    return !std::holds_alternative<Commit>(message) || std::get<Commit>(message).reducing == forged;
  }

  void note(std::string_view blow) {
    simulation_.world().transcript.push_back({dice_.now(), 0, fmt::format("*** {}", blow)});
  }

  /// Undoes a misfortune: before anybody has noticed, after the silent are dropped, or after the stuck are.
  void in_a_while(std::function<void()> undo) {
    dice_.after(dice_.up_to(any<Duration>({500ms, 3s, 12s})), std::move(undo));
  }

  void strike() {
    const std::vector<Process*> all = simulation_.world().processes();
    const std::vector<Process*> workers = simulation_.workers();
    if (workers.empty()) return;
    Process& anyone = *all[dice_.pick(all.size())];
    Process& worker = *workers[dice_.pick(workers.size())];
    Machine& machine = machines_[dice_.pick(machines_.size())];
    switch (dice_.pick(14)) {
      case 0:
      case 1:
        return worker.kill();
      case 2:
        return anyone.kill();
      case 3:
        return coordinator_->kill();
      case 4:
        note("a process will be killed while it writes");
        return simulation_.disk().kill_after(static_cast<int>(dice_.pick(20)));
      case 5:
        note("the head loses power");
        for (Process* const process : all) {
          if (process->host() == "head") process->kill();
        }
        return simulation_.disk().lose_power();
      case 6:
        note(fmt::format("SIGSTOP to {}", anyone.pid()));
        anyone.freeze();
        return in_a_while([&] { anyone.thaw(); });
      case 7:
        note(fmt::format("{} is cut off from the head", machine.name));
        if (machine.name != "head") simulation_.world().cut(machine.name, "head");
        if (dice_.one_in(2)) return in_a_while([this] { simulation_.world().heal(); });
        [[fallthrough]];
      case 8:
        note(fmt::format("{} is cut off from {}", machine.name, worker.host()));
        if (machine.name != worker.host()) simulation_.world().cut(machine.name, worker.host());
        return in_a_while([this] { simulation_.world().heal(); });
      case 9:
        note("SIGTERM");
        return simulation_.terminate(dice_.one_in(2) ? *coordinator_ : *machine.agent);
      case 10:
        note("the disk is full");
        simulation_.disk().set_full(true);
        return in_a_while([this] { simulation_.disk().set_full(false); });
      case 11:
        note(fmt::format("{} is lost", machine.name));
        return machine.agent->kill();
      case 12:
        note("two workers die together");
        worker.kill();
        return workers[dice_.pick(workers.size())]->kill();
      default:
        note(fmt::format("the device of {} hangs", worker.pid()));
        simulation_.on_accumulate = [victim = &worker](Process& process, MicroBatch) {
          if (&process == victim) Process::hang();
        };
    }
  }

  Simulation simulation_;
  simulated::Schedule& dice_;
  bool break_the_vote_;
  std::optional<std::size_t> awaited_;  ///< A kind of message.
  std::vector<Machine> machines_;
  Process* coordinator_ = nullptr;
};

}  // namespace

ChaosReport run_under_chaos(std::uint64_t seed, bool break_the_vote) { return Chaos(seed, break_the_vote).run(); }

}  // namespace troupe::toy
