#pragma once

#include "actors/runtime/simulated/world.hpp"

namespace troupe::actors::simulated {

/// A process of a World, which is the environment of its actors.
class Process final : public Environment, private Console {
 public:
  Process(World& world, std::string machine, int pid) : world_(world), machine_(std::move(machine)), pid_(pid) {}

  World& world() const { return world_; }
  bool alive() const { return alive_; }

  /// Unset while it lives, and if it was killed.
  const std::optional<Outcome>& outcome() const { return outcome_; }

  /// What it has cost so far.
  struct Usage {
    std::int64_t frames = 0;  ///< Sent and received, as are the bytes.
    std::int64_t bytes = 0;
    Duration cpu{};  ///< By the real clock, so nothing that is simulated may depend on it.
  };
  const Usage& usage() const { return usage_; }

  void boot(World::Program program);

  /// As SIGKILL: its links close and its children die. Not from within one of its own handlers.
  void kill() { end(std::nullopt); }

  /// As SIGSTOP and SIGCONT.
  void freeze() { frozen_ = true; }
  void thaw();

  /// Runs `work` in this process, unless that has died by then.
  void after(Duration delay, std::function<void()> work);

  /// Moves the clock of the handler that is running, and keeps its strand busy for that long.
  void spend(Duration time) { spent_ += time; }

  /// Leaves the handler that is running where it is, and its strand with it, for ever.
  [[noreturn]] static void hang();

  Time now() const override { return world_.schedule().now() + spent_; }
  double unix_time() const override { return to_seconds(now().time_since_epoch()); }
  std::string host() const override { return machine_; }
  int pid() const override { return pid_; }
  std::uint64_t memory() const override { return 0; }
  GpuMeter gpu_meter(const std::string& /*identity*/) override { return {}; }
  std::string secret() override;
  std::unique_ptr<Strand> make_strand(Thread thread) override;
  std::unique_ptr<Listener> listen(const Endpoint& endpoint, const std::string& token) override;
  std::shared_ptr<Link> dial(const Endpoint& endpoint, const std::string& token, LinkOwner owner) override;
  std::unique_ptr<Child> spawn_worker(const Bytes& worker_config, Address<ChildExited> parent) override;
  Disk& disk() override { return world_.disk(machine_); }
  Console& console() override { return *this; }
  Address<Outcome> root() override;

 private:
  class Queue;
  class End;

  void say(std::string_view line) override;
  void warn(std::string_view line) override;
  void progress(std::string_view /*line*/) override {}
  std::optional<Screen> screen() override { return world_.screen; }
  void show(std::string_view view) override { world_.view = view; }

  void run(std::function<void()> work);
  void end(std::optional<Outcome> outcome);

  World& world_;
  std::string machine_;
  int pid_;
  bool alive_ = true;
  bool frozen_ = false;
  std::optional<Outcome> outcome_;
  std::shared_ptr<void> actors_;
  std::vector<std::function<void()>> put_off_;  ///< What came due while it was frozen.
  std::vector<std::function<void()>> at_end_;
  Duration spent_{};
  Usage usage_;
};

}  // namespace troupe::actors::simulated
