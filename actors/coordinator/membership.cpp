#include "actors/coordinator/membership.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "actors/coordinator/decisions.hpp"
#include "collective/nccl/environment.hpp"

namespace troupe::actors {
namespace {

using namespace std::chrono_literals;

/// A process's sockets close before its parent hears of its end; on a GPU, by a good part of a second.
constexpr auto time_to_explain = 2s;

constexpr auto time_to_hang_up = 2s;

constexpr int max_returns = 20;

Outcome released() { return {Outcome::Code::finished, "left the job"}; }

}  // namespace

Membership::Membership(Mailbox& mailbox, const Run& run, Options options)
    : Actor(mailbox), run_(run), options_(std::move(options)), record_(run.record) {
  options_.listener->accept(address<LinkOwner>(this));
  every(run.deadlines().tick(), [this] { tick(); });
}

void Membership::on(const LinkOpened& opened) { peers_.add(opened.link).on_loopback = is_loopback(opened.local_host); }

void Membership::on(const LinkReceived& received) {
  Peer* const peer = peers_.find(received.link);
  if (peer == nullptr || peer->as<Peer::Parting>() != nullptr) return;
  peer->silent_for = {};
  auto message = decode(received.frame);
  if (!message) return drop(*peer, "sent a malformed message");
  if (peer->as<LinkedWorker>() != nullptr) return hear_worker(*peer, std::move(*message));

  if (std::holds_alternative<Request>(*message) && peer->as<Peer::Stranger>() != nullptr)
    peer->role = Peer::CheckpointClient{};
  if (peer->as<Peer::CheckpointClient>() != nullptr) {
    options_.checkpointer.send(FromClient{peer->link, std::move(*message)});
  } else if (auto* const agent = peer->as<LinkedAgent>()) {
    handle(std::move(*message),
           Match{[&](const Leaving&) { let_leave(*agent); }, [&](const Exited& exited) { note_exit(*agent, exited); },
                 [&](const InfoRequest&) { peer->link->send(encode(cluster_info())); }});
  } else if (!handle(std::move(*message), Match{[&](const AgentHello& hello) { greet(*peer, hello); },
                                                [&](const WorkerHello& hello) { greet(*peer, hello); }})) {
    drop(*peer);
  }
}

void Membership::hear_worker(Peer& peer, Message message) {
  LinkedWorker& worker = *peer.as<LinkedWorker>();
  if (const auto* const ready = std::get_if<Ready>(&message)) return admit(peer, *ready);
  if (!worker.ready) {
    const auto* const beat = std::get_if<Heartbeat>(&message);
    if (beat == nullptr || std::exchange(worker.progress, beat->progress) == beat->progress) return;
    worker.preparing_for = {};
    return options_.learner.send(Loading{});
  }
  if (auto* const account = std::get_if<Account>(&message)) {
    return options_.metrics.send(Spent{worker.slot, std::move(*account)});
  }
  if (auto* const beat = std::get_if<Heartbeat>(&message)) {
    options_.metrics.send(Spent{worker.slot, std::exchange(beat->account, {}), std::exchange(beat->vitals, {})});
  }
  if (const auto* const halted = std::get_if<Halted>(&message)) worker.address = halted->address;
  options_.learner.send(FromWorker{peer.id, std::move(message)});
}

// Coming

void Membership::greet(Peer& peer, const AgentHello& hello) {
  if (turn_away(peer, hello.build, fmt::format("an agent on {}", hello.host))) return;
  if (Peer* const earlier = peers_.find_agent(hello.agent)) drop(*earlier);
  const bool unreachable = std::ranges::any_of(peers_.all(), [&](Peer* other) {
    const auto* const agent = other->as<LinkedAgent>();
    return agent != nullptr && agent->hello.host != hello.host && other->on_loopback != peer.on_loopback;
  });
  if (unreachable) {
    environment().console().warn(
        "an agent has joined over loopback, where other machines cannot reach its workers; give its --join the address "
        "that the others use");
  }
  peer.role = LinkedAgent{hello};
  peer.link->send(encode(Welcome{.deadlines = run_.deadlines()}));
}

void Membership::greet(Peer& peer, const WorkerHello& hello) {
  if (turn_away(peer, hello.build, "")) return;
  if (Peer* const agent = peers_.find_agent(hello.agent); agent != nullptr && agent->as<LinkedAgent>()->leaving) {
    return send_off(peer, released());
  }
  for (Peer* const earlier : peers_.workers_of(hello.agent)) {
    if (earlier->as<LinkedWorker>()->hello.place == hello.place) on(LinkClosed{earlier->link, "it has dialled again"});
  }
  explain([&](const WorkerHello& lost) { return lost.agent == hello.agent && lost.pid == hello.pid; }, "lost its link");

  const bool shares_gpu = !hello.gpu.empty() && std::ranges::any_of(peers_.workers(), [&](Peer* other) {
    return other->as<LinkedWorker>()->hello.gpu == hello.gpu;
  });
  const LinkedWorker worker{hello, peers_.assign_slot(hello), environment().secret()};
  peer.role = worker;
  Returns& returns = returns_[worker.slot.number];
  returns = {hello.pid, returns.pid == hello.pid ? returns.count + 1 : 0};
  if (returns.count >= max_returns) {
    return dismiss(peer, fmt::format("lost its link {} times without taking the job further", max_returns));
  }
  peer.link->send(encode(Welcome{run_.deadlines(), record_.id, run_.job_text, worker.admission, worker.slot,
                                 record_.threads, shares_gpu, options_.planned_workers, record_.sharding}));
  if (!hello.gpu.empty() && hello.place == 0) compare_nccl_settings(hello);
}

/// With those of the worker that has been linked the longest, which may be this one.
void Membership::compare_nccl_settings(const WorkerHello& hello) {
  for (Peer* const peer : peers_.workers()) {
    const WorkerHello& other = peer->as<LinkedWorker>()->hello;
    if (other.gpu.empty()) continue;
    const std::string warning = collective::nccl::compare_settings({hello.host, hello.nccl}, {other.host, other.nccl});
    if (!warning.empty()) environment().console().warn(warning);
    return;
  }
}

/// Sends off one who is too late or has another build. Only those with a `name` are warned of.
bool Membership::turn_away(Peer& peer, std::string_view build, std::string_view name) {
  const Decision<bool> verdict = admit_build(build, options_.build);
  if (!verdict.value) {
    if (!name.empty()) environment().console().warn(fmt::format("refused {}: {}", name, verdict.reason));
    send_off(peer, {Outcome::Code::bad_input, "the coordinator refused this machine: " + verdict.reason});
  } else if (outcome_) {
    send_off(peer, *outcome_);
  }
  return !verdict.value || outcome_;
}

void Membership::admit(Peer& peer, const Ready& ready) {
  LinkedWorker& worker = *peer.as<LinkedWorker>();
  if (worker.ready || ready.admission != worker.admission) return;
  std::string colleague;
  for (Peer* const other : peers_.workers()) {
    if (other->as<LinkedWorker>()->ready) colleague = other->as<LinkedWorker>()->hello.device;
  }
  const Decision<bool> verdict = actors::admit(worker.hello, ready, record_, colleague);
  if (!verdict.value) {
    const std::string refusal = fmt::format("refused {}: {}", worker.name(), verdict.reason);
    if (!options_.local) environment().console().warn(refusal);
    return send_off(peer, {Outcome::Code::bad_input, "the coordinator " + refusal});
  }
  if (!record_.sharding.settled()) {
    record_.sharding = ready.sharding;
    options_.checkpointer.send(record_);
    if (!ready.reason.empty()) environment().console().say(ready.reason);
  }
  if (ready.sharding != record_.sharding) {
    return send_off(peer, {Outcome::Code::outdated, "the job has settled on another strategy"});
  }
  if (run_.job.train.exact && record_.arithmetic.empty()) {
    record_.arithmetic = ready.arithmetic;
    record_.threads = ready.threads;
    options_.checkpointer.send(record_);
  }
  worker.ready = true;
  MembersChanged change = announce_roster();
  change.reason = fmt::format("{} {}", worker.name(), verdict.reason);
  change.newcomer = {worker.slot.number, worker.hello.host, worker.hello.pid, worker.hello.device};
  options_.metrics.send(std::move(change));
  options_.learner.send(Joined{peer.id, worker.slot, remote<ToWorker>(peer.link), worker.hello.host, ready});
}

void Membership::on(const Proven& proven) {
  bool news = false;
  for (const MemberId id : proven.ids) {
    Peer* const peer = peers_.find(id);
    auto* const worker = peer != nullptr ? peer->as<LinkedWorker>() : nullptr;
    if (worker == nullptr) continue;
    returns_[worker->slot.number].count = 0;
    if (!std::exchange(worker->proven, true)) news = true;
  }
  if (news) send_worker_lists();
}

ClusterInfo Membership::cluster_info() {
  ClusterInfo cluster_info{.data = record_.data};
  for (Peer* const peer : peers_.workers()) {
    const LinkedWorker& worker = *peer->as<LinkedWorker>();
    if (!worker.address.empty()) cluster_info.addresses[worker.name()] = worker.address;
  }
  return cluster_info;
}

// Going

void Membership::let_leave(LinkedAgent& agent) {
  agent.leaving = true;
  Departing departing;
  for (Peer* const peer : peers_.workers_of(agent.hello.agent)) {
    peer->as<LinkedWorker>()->ready ? departing.ids.push_back(peer->id) : send_off(*peer, released());
  }
  if (!departing.ids.empty()) options_.learner.send(std::move(departing));
}

void Membership::on(const Release& release) {
  Peer* const peer = peers_.find(release.id);
  if (peer == nullptr) return;
  if (auto change = strike_off(*peer, "left")) {
    change->change = MembersChanged::Change::left;
    options_.metrics.send(std::move(*change));
  }
  send_off(*peer, released());
}

void Membership::on(const Expel& expel) {
  if (Peer* const peer = peers_.find(expel.id)) dismiss(*peer, expel.reason);
}

void Membership::on(const LinkClosed& closed) {
  Peer* const peer = peers_.find(closed.link);
  if (peer == nullptr) return;
  if (const auto* const linked = peer->as<LinkedWorker>(); linked != nullptr && linked->ready) {
    const LinkedWorker worker = *linked;
    if (peers_.find_agent(worker.hello.agent) == nullptr) return drop(*peer, "was lost, and so was its agent");
    missing_.push_back({worker, strike_off(*peer, "").value()});
    after(time_to_explain, [this, lost = worker.hello, fate = "lost its link: " + closed.cause] {
      explain([&](const WorkerHello& hello) { return hello.agent == lost.agent && hello.pid == lost.pid; }, fate);
    });
  } else if (const auto* const agent = peer->as<LinkedAgent>()) {
    explain([&](const WorkerHello& hello) { return hello.agent == agent->hello.agent; },
            "was lost, and so was its agent");
  }
  drop(*peer);
}

void Membership::note_exit(const LinkedAgent& agent, const Exited& exited) {
  const auto is_it = [&](const WorkerHello& hello) {
    return hello.agent == agent.hello.agent && hello.pid == exited.pid;
  };
  for (Peer* const peer : peers_.workers()) {
    if (is_it(peer->as<LinkedWorker>()->hello)) drop(*peer, exited.fate);
  }
  explain(is_it, exited.fate);
  if (exited.replaced) return;
  if (!options_.local) {
    environment().console().warn(fmt::format("{} has given up on a worker that {}", agent.hello.host, exited.fate));
  }
  options_.learner.send(Vacated{});
}

void Membership::on(const Outcome& outcome) {
  outcome_ = outcome;
  for (Peer* const peer : peers_.all()) {
    if (peer->as<Peer::Stranger>() == nullptr) send_off(*peer, outcome);
  }
  after(peers_.empty() ? 0s : time_to_hang_up, [this] { finish(*outcome_); });
}

void Membership::tick() {
  const Deadlines deadlines = run_.deadlines();
  const Duration time_to_prepare = std::max(deadlines.stuck_after, deadlines.patience);
  const Bytes heartbeat = encode(Heartbeat{});
  for (Peer* const peer : peers_.all()) {
    auto* const worker = peer->as<LinkedWorker>();
    peer->silent_for += deadlines.tick();
    if (worker != nullptr && !worker->ready) worker->preparing_for += deadlines.tick();
    if (peer->as<Peer::CheckpointClient>() != nullptr) {  // It may be waiting for a slow disk.
      if (peer->silent_for > std::max(deadlines.dead_after, deadlines.stuck_after)) drop(*peer);
    } else if (peer->silent_for > deadlines.dead_after) {
      dismiss(*peer, fmt::format("was silent for {:g} s", to_seconds(deadlines.dead_after)));
    } else if (worker != nullptr && worker->preparing_for > time_to_prepare) {
      dismiss(*peer, fmt::format("was not ready after {:g} s", to_seconds(time_to_prepare)));
    } else if (worker != nullptr) {
      peer->link->send(heartbeat);
    }
  }
  send_worker_lists();
  options_.on_tick();
}

void Membership::send_worker_lists() {
  std::map<std::string, WorkerList> lists;
  for (Peer* const peer : peers_.workers()) {
    const LinkedWorker& worker = *peer->as<LinkedWorker>();
    lists[worker.hello.agent].present.push_back(worker.hello.pid);
    if (worker.proven) lists[worker.hello.agent].proven.push_back(worker.hello.pid);
  }
  for (Peer* const peer : peers_.all()) {
    if (const auto* const agent = peer->as<LinkedAgent>()) peer->link->send(encode(lists[agent->hello.agent]));
  }
}

/// Drops a peer, and has a worker's process replaced; but not if its whole machine is cut off, as it may be healthy.
void Membership::dismiss(Peer& peer, const std::string& reason) {
  if (const auto* const worker = peer.as<LinkedWorker>()) {
    const Peer* const agent = peers_.find_agent(worker->hello.agent);
    if (agent != nullptr && agent->silent_for < run_.deadlines().dead_after / 2) {
      agent->link->send(encode(Dismiss{worker->hello.pid, reason}));
    }
  }
  drop(peer, reason);
}

/// Leaves it to the peer to hang up, since closing the link here could lose the message.
void Membership::send_off(Peer& peer, const Outcome& outcome) {
  peer.role = Peer::Parting{};
  peer.link->send(encode(outcome));
}

void Membership::drop(Peer& peer, std::string_view fate) {
  if (auto change = strike_off(peer, fate)) options_.metrics.send(std::move(*change));
  peer.link->close();
  peers_.remove(peer);
  if (outcome_ && peers_.empty()) finish(*outcome_);
}

/// Ends a peer's membership, if it has one, and returns the event for the log.
std::optional<MembersChanged> Membership::strike_off(Peer& peer, std::string_view fate) {
  const auto* const worker = peer.as<LinkedWorker>();
  if (worker == nullptr || !worker->ready) return std::nullopt;
  std::string reason = fmt::format("{} {}", worker->name(), fate);
  peer.role = Peer::Parting{};
  options_.learner.send(Left{peer.id});
  MembersChanged change = announce_roster();
  change.reason = std::move(reason);
  change.change = MembersChanged::Change::lost;
  return change;
}

/// Returns the event for the log, but for its reason.
MembersChanged Membership::announce_roster() {
  Roster roster;
  for (Peer* const peer : peers_.workers()) {
    const LinkedWorker& worker = *peer->as<LinkedWorker>();
    const WorkerHello& hello = worker.hello;
    if (!worker.ready) continue;
    roster.workers.push_back({worker.slot.number, hello.host, hello.pid, hello.device});
    roster.devices[hello.gpu] = hello.device_name;
  }
  std::ranges::sort(roster.workers, {}, &Status::Worker::slot);
  MembersChanged change{.workers = static_cast<int>(roster.workers.size()), .time = environment().unix_time()};
  options_.metrics.send(std::move(roster));
  return change;
}

/// Logs the loss of the missing workers that match.
void Membership::explain(const std::function<bool(const WorkerHello&)>& matches, std::string_view fate) {
  missing_.remove_if([&](Missing& missing) {
    if (!matches(missing.worker.hello)) return false;
    missing.change.reason += fate;
    options_.metrics.send(std::move(missing.change));
    return true;
  });
}

}  // namespace troupe::actors
