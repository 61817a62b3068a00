#include "actors/runtime/simulated/process.hpp"

#include <fmt/format.h>

#include "troupe/core/error.hpp"

namespace troupe::actors::simulated {

using namespace std::chrono_literals;

namespace {

/// As Killed, it passes all but the simulator's own handlers.
struct Hung {};

}  // namespace

class Process::Queue final : public Strand {
 public:
  Queue(Process& process, Duration latency) : state_(std::make_shared<State>(process, latency)) {
    process.at_end_.emplace_back([state = state_] { state->work.clear(); });
  }

  void post(std::function<void()> work) override { push(state_, std::move(work)); }

  void post_after(Duration delay, std::function<void()> work) override {
    state_->process.after(delay, [state = state_, work = std::move(work)] { push(state, work); });
  }

 private:
  struct State {
    Process& process;
    Duration latency;
    std::deque<std::function<void()>> work;
    bool scheduled = false;
    Time busy_until;
  };

  static void push(const std::shared_ptr<State>& state, std::function<void()> work) {
    Process& process = state->process;
    if (!process.alive()) return;
    if (process.spent_ > Duration()) {  // The sender is ahead of the world, which must catch up first.
      return process.after(process.spent_, [state, work = std::move(work)] { push(state, work); });
    }
    state->work.push_back(std::move(work));
    if (!std::exchange(state->scheduled, true)) schedule_next(state);
  }

  static void schedule_next(const std::shared_ptr<State>& state) {
    Process& process = state->process;
    const Duration busy = std::max(Duration(), state->busy_until - process.world_.schedule().now());
    process.after(busy + process.world_.schedule().jitter(state->latency), [state, &process] {
      const std::function<void()> work = std::move(state->work.front());
      state->work.pop_front();
      work();
      state->busy_until = process.now();
      process.spent_ = {};
      state->scheduled = !state->work.empty();
      if (state->scheduled) schedule_next(state);
    });
  }

  std::shared_ptr<State> state_;
};

/// One end of a link.
class Process::End final : public Link, public std::enable_shared_from_this<End> {
 public:
  static std::shared_ptr<End> make(Process& process, const std::string& far_machine, LinkOwner owner) {
    const auto end = std::make_shared<End>(process, far_machine, std::move(owner));
    process.at_end_.emplace_back([end] { end->close(); });
    return end;
  }

  End(Process& process, const std::string& far_machine, LinkOwner owner)
      : process_(process),
        out_(std::make_shared<Channel>(process.world_, process.machine_, far_machine)),
        owner_(std::move(owner)) {}

  void dial(const Endpoint& endpoint, const std::string& token) {
    out_->carry([this, self = shared_from_this(), endpoint, token] {
      const auto port = process_.world_.ports.find(to_string(endpoint));
      if (closed_) return;
      if (port == process_.world_.ports.end() || !port->second.owner) return hang_up("Connection refused");
      if (port->second.token != token) return hang_up("wrong key", true);
      far_ = make(*port->second.process, process_.machine_, *port->second.owner);
      far_->far_ = self;
      far_->opened();
      far_->out_->carry([self] { self->opened(); });
    });
  }

  void send(Bytes frame) override {
    if (process_.spent_ > Duration()) {  // As for a strand.
      return process_.after(process_.spent_,
                            [self = shared_from_this(), frame = std::move(frame)] { self->send(frame); });
    }
    if (closed_ || (process_.world_.tamper && !process_.world_.tamper(frame, *far_))) return;
    for (Process* const end : {&process_, &far_->process_}) {
      ++end->usage_.frames;
      end->usage_.bytes += std::ssize(frame);
    }
    out_->carry([self = shared_from_this(), far = far_, frame = std::move(frame)] {
      if (self->closed_ && self->process_.world_.schedule().one_in(4)) self->dropping_ = true;
      if (!far->closed_ && !self->dropping_) far->owner_.send(LinkReceived{far, frame});
    });
  }

  void close() override {
    closed_ = true;
    owner_ = {};
    if (far_) out_->carry([far = std::exchange(far_, nullptr)] { far->hang_up("the connection was closed"); });
  }

 private:
  void opened() { owner_.send(LinkOpened{shared_from_this(), process_.machine_}); }

  void hang_up(std::string cause, bool wrong_token = false) {
    owner_.send(LinkClosed{shared_from_this(), std::move(cause), wrong_token});
    far_.reset();
    close();
  }

  Process& process_;
  std::shared_ptr<Channel> out_;
  LinkOwner owner_;
  std::shared_ptr<End> far_;
  bool closed_ = false;
  bool dropping_ = false;  ///< What had not left when the link closed may be lost, from some frame on.
};

namespace {

class BoundPort final : public Listener {
 public:
  BoundPort(World& world, Endpoint endpoint) : world_(world), endpoint_(std::move(endpoint)) {}
  ~BoundPort() override { world_.ports.erase(to_string(endpoint_)); }

  Endpoint endpoint() const override { return endpoint_; }
  void accept(LinkOwner owner) override { world_.ports.at(to_string(endpoint_)).owner = std::move(owner); }

 private:
  World& world_;
  Endpoint endpoint_;
};

class ChildProcess final : public Child {
 public:
  explicit ChildProcess(Process& process) : process_(process) {}
  ~ChildProcess() override { ChildProcess::kill(); }

  int pid() const override { return process_.pid(); }
  void kill() override {
    process_.world().schedule().after({}, [&process = process_] { process.kill(); });
  }

 private:
  Process& process_;
};

}  // namespace

void Process::boot(World::Program program) {
  after(world_.schedule().jitter(20ms), [this, program = std::move(program)] {
    try {
      actors_ = program(*this);
    } catch (const std::exception& error) {
      end(Outcome::of(error));
    }
  });
}

void Process::hang() { throw Hung(); }

void Process::thaw() {
  frozen_ = false;
  for (auto& work : std::exchange(put_off_, {})) after({}, std::move(work));
}

void Process::after(Duration delay, std::function<void()> work) {
  world_.schedule().after(delay, [this, work = std::move(work)]() mutable { run(std::move(work)); });
}

void Process::run(std::function<void()> work) {
  if (!alive_) return;
  if (frozen_) return put_off_.push_back(std::move(work));
  const auto began = std::chrono::steady_clock::now();
  try {
    work();
  } catch (const Killed&) {
    kill();
  } catch (const Hung&) {
    spent_ = {};
  }
  usage_.cpu += std::chrono::steady_clock::now() - began;
}

void Process::end(std::optional<Outcome> outcome) {
  if (!std::exchange(alive_, false)) return;
  outcome_ = std::move(outcome);
  say(outcome_ ? fmt::format("exit {}: {}", outcome_->exit_status(), outcome_->message) : "killed");
  for (const auto& step : std::exchange(at_end_, {})) step();
  put_off_.clear();
  actors_.reset();
}

std::string Process::secret() { return fmt::format("{:032x}", world_.schedule().pick(~std::uint64_t{0})); }

std::unique_ptr<Strand> Process::make_strand(Thread thread) {
  return std::make_unique<Queue>(*this, thread == Thread::shared ? 10us : 50us);
}

std::unique_ptr<Listener> Process::listen(const Endpoint& endpoint, const std::string& token) {
  if (!world_.ports.emplace(to_string(endpoint), World::Port{this, token}).second) {
    throw InputError(fmt::format("cannot listen on {}: Address already in use", to_string(endpoint)));
  }
  return std::make_unique<BoundPort>(world_, endpoint);
}

std::shared_ptr<Link> Process::dial(const Endpoint& endpoint, const std::string& token, LinkOwner owner) {
  const auto end = End::make(*this, endpoint.host, std::move(owner));
  end->dial(endpoint, token);
  return end;
}

std::unique_ptr<Child> Process::spawn_worker(const Bytes& worker_config, Address<ChildExited> parent) {
  Process& child = world_.start(machine_, world_.worker_program(worker_config));
  child.at_end_.emplace_back([this, &child, parent = std::move(parent)] {
    const ChildExited exited = child.outcome_
                                   ? ChildExited{child.pid_, "", child.outcome_->exit_status(), child.outcome_->message}
                                   : ChildExited{child.pid_, "SIGKILL"};
    after(world_.schedule().jitter(200us), [parent, exited] { parent.send(exited); });
  });
  return std::make_unique<ChildProcess>(child);
}

Address<Outcome> Process::root() {
  return Address<Outcome>([this](const Outcome& outcome) { after({}, [this, outcome] { end(outcome); }); });
}

void Process::say(std::string_view line) { world_.transcript.push_back({now(), pid_, std::string(line)}); }

void Process::warn(std::string_view line) { say(fmt::format("warning: {}", line)); }

}  // namespace troupe::actors::simulated
