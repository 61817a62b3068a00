#include "actors/agent/agent.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace troupe::actors {

using namespace std::chrono_literals;

namespace {

// A worker that fails by itself will most likely do so again. One that is killed may just be unlucky.
constexpr int max_failures = 3;
constexpr int max_deaths = 10;

/// For a last message to get out before the link closes.
constexpr std::chrono::milliseconds time_to_tell{100};

Outcome left() { return {Outcome::Code::finished, "left the job"}; }

std::string fate_of(const ChildExited& exited) {
  if (!exited.signal.empty()) return "was killed by " + exited.signal;
  if (!exited.last_words.empty()) return "failed: " + exited.last_words;
  return fmt::format("exited with code {}", exited.status);
}

}  // namespace

Agent::Agent(Mailbox& mailbox, Options options)
    : Actor(mailbox), options_(std::move(options)), uplink_(environment(), "agent's uplink") {
  const AgentHello hello{options_.build, environment().host(), environment().secret()};
  const auto deliver = [self = address<Address<Welcome, WorkerList, Dismiss>>(this)](Message message) {
    handle(std::move(message), [&]<class M>(M order) -> decltype(self.send(order)) { self.send(std::move(order)); });
  };
  uplink_.start(address<Address<Outcome>>(this),
                Uplink::Options{.coordinator = options_.coordinator,
                                .token = options_.token,
                                .hello = hello,
                                .watcher = address<Address<LinkOpened, Disconnected>>(this),
                                .deliver = deliver});

  for (WorkerConfig& worker_config : options_.workers) {
    worker_config.coordinator = to_string(options_.coordinator);
    worker_config.token = options_.token;
    worker_config.hello.host = hello.host;
    worker_config.hello.agent = hello.agent;
    worker_config.hello.place = static_cast<int>(places_.size());
    spawn(places_.emplace_back(worker_config));
  }
}

// It sets no deadline of its own: the coordinator has one for each wait, and a large state takes long to hand over.
void Agent::on(const Leave& /*leave*/) {
  if (std::exchange(leaving_, true)) return;
  if (!connected_) return finish(left());
  uplink_.send(Message(Leaving{}));
  for (Place& place : places_) {
    if (!place.child) retire(place, left());
  }
}

void Agent::on(const Disconnected& disconnected) {
  connected_ = false;
  if (leaving_) return finish(left());
  tell(fmt::format("waiting for the coordinator at {}: {}", to_string(options_.coordinator), disconnected.cause));
}

void Agent::on(const Welcome& welcome) {
  connected_ = true;
  deadlines_ = welcome.deadlines;
  tell(fmt::format("joined the coordinator at {}", to_string(options_.coordinator)));
}

void Agent::on(const WorkerList& list) {
  // This catches a worker that froze while it had no link, of which the coordinator knows nothing.
  const Duration time_to_dial = std::max<Duration>(deadlines_.stuck_after, 30s);
  for (Place& place : places_) {
    if (!place.child) continue;
    const int pid = place.child->pid();
    if (std::ranges::count(list.proven, pid) > 0) place.deaths = place.failures = 0;
    place.absent_for = std::ranges::count(list.present, pid) > 0 ? Duration() : place.absent_for + deadlines_.tick();
    if (place.absent_for > time_to_dial) on(Dismiss{pid, "did not reach the coordinator"});
  }
}

void Agent::on(const Dismiss& dismiss) {
  Place* const place = find(dismiss.pid);
  if (place == nullptr) return;
  place->dismissal = dismiss.reason;
  place->child->kill();
}

void Agent::on(const ChildExited& exited) {
  Place* const place = find(exited.pid);
  if (place == nullptr) return;
  place->child.reset();
  const Outcome outcome{exited.last_words.empty() ? Outcome::Code::failed : Outcome::code_of(exited.status),
                        exited.last_words};
  if (outcome.code == Outcome::Code::bad_input) {
    if (place->deaths > 0) return do_without(*place, exited, outcome);
    if (options_.local) return finish(outcome);
    uplink_.send(Message(Exited{exited.pid, fate_of(exited), false}));
    return after(time_to_tell, [this, outcome] { finish(outcome); });
  }
  if (outcome.code == Outcome::Code::finished || outcome.code == Outcome::Code::stopped) return retire(*place, outcome);
  if (leaving_) return retire(*place, left());
  if (outcome.code == Outcome::Code::outdated) return spawn(*place);
  replace_or_give_up(*place, exited);
}

void Agent::spawn(Place& place) {
  if (place.retired) return;
  place.dismissal.clear();
  place.absent_for = {};
  place.child = environment().spawn_worker(encode(place.worker_config), address<Address<ChildExited>>(this));
}

void Agent::replace_or_give_up(Place& place, const ChildExited& exited) {
  const bool dismissed = !place.dismissal.empty();
  const std::string fate = dismissed ? place.dismissal : fate_of(exited);
  const std::string death = fmt::format("the worker with pid {} on {} {}", exited.pid, environment().host(), fate);
  if (++place.deaths == 1) place.first_death = death;
  if (!dismissed && exited.signal != "SIGKILL") ++place.failures;

  const bool replaced = place.failures < max_failures && place.deaths < max_deaths;
  uplink_.send(Message(Exited{exited.pid, fate, replaced}));
  tell(death);
  if (!replaced) {
    const std::string verdict =
        fmt::format("gave up on a worker that died {} times in a row; first, {}", place.deaths, place.first_death);
    if (std::ranges::count(places_, false, &Place::retired) > 1) environment().console().warn(verdict);
    return retire(place, {Outcome::Code::failed, verdict});
  }
  if (place.deaths == 1) return spawn(place);

  // A dismissed worker held the others up before it went, so its replacements come ever more rarely.
  const int doublings = 1 << (place.deaths - 2);
  after(dismissed ? std::min(deadlines_.dead_after * doublings, deadlines_.patience / 4)
                  : std::min<Duration>(50ms * doublings, 2s),
        [this, &place] { spawn(place); });
}

/// A replacement is refused if the data has changed since the job began. The other workers have the old data, and
/// perhaps the only copy of the state.
void Agent::do_without(Place& place, const ChildExited& exited, const Outcome& refusal) {
  uplink_.send(Message(Exited{exited.pid, fate_of(exited), false}));
  if (std::ranges::count(places_, false, &Place::retired) > 1) {
    environment().console().warn("going on without a worker that cannot be replaced: " + refusal.message);
  }
  retire(place, refusal);
}

void Agent::retire(Place& place, Outcome outcome) {
  place.retired = true;
  if (std::ranges::all_of(places_, &Place::retired)) finish(std::move(outcome));
}

Agent::Place* Agent::find(int pid) {
  const auto found =
      std::ranges::find_if(places_, [&](Place& place) { return place.child && place.child->pid() == pid; });
  return found == places_.end() ? nullptr : &*found;
}

void Agent::tell(const std::string& line) const {
  if (!options_.local) environment().console().say(line);
}

}  // namespace troupe::actors
