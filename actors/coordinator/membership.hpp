#pragma once

// - A worker is a member from its Ready until its link ends, and the Learner hears of both at once.
// - A link that was dropped is never read again. A worker that comes back is a new member, on a new link.
// - Silence is counted in our own ticks, so a pause of this process drops nobody.

#include <list>

#include "actors/coordinator/peers.hpp"
#include "actors/runtime/actor.hpp"
#include "run/run.hpp"

namespace troupe::actors {

/// Owns the coordinator's links: lets agents and workers in, notices when they go, and finds out why.
class Membership : public Actor {
 public:
  struct Options {
    std::string build;
    bool local = false;  ///< The only agent is in this process, and will itself say why a worker was refused.
    int planned_workers = 1;
    Listener* listener = nullptr;
    std::function<void()> on_tick;  ///< Shows that the shared thread is running.
    Address<Joined, Left, Departing, Vacated, Loading, FromWorker> learner;
    Address<Roster, MembersChanged, Spent> metrics;
    Address<FromClient, RunRecord> checkpointer;
  };

  Membership(Mailbox& mailbox, const Run& run, Options options);

  void on(const LinkOpened& opened);
  void on(const LinkReceived& received);
  void on(const LinkClosed& closed);
  void on(const Expel& expel);
  void on(const Release& release);
  void on(const Proven& proven);

  /// The job's: it is passed on to all who are linked, and this actor ends once they have hung up.
  void on(const Outcome& outcome);

 private:
  /// A member whose link has closed, for which its agent will probably tell the cause.
  struct Missing {
    LinkedWorker worker;
    MembersChanged change;
  };

  /// How often one process has come back since it last took the job further.
  struct Returns {
    int pid = 0;
    int count = 0;
  };

  void hear_worker(Peer& peer, Message message);
  void greet(Peer& peer, const AgentHello& hello);
  void greet(Peer& peer, const WorkerHello& hello);
  bool turn_away(Peer& peer, std::string_view build, std::string_view name);
  void compare_nccl_settings(const WorkerHello& hello);
  void admit(Peer& peer, const Ready& ready);
  ClusterInfo cluster_info();
  void let_leave(LinkedAgent& agent);
  void note_exit(const LinkedAgent& agent, const Exited& exited);

  void tick();
  void send_worker_lists();
  void dismiss(Peer& peer, const std::string& reason);
  void send_off(Peer& peer, const Outcome& outcome);
  void drop(Peer& peer, std::string_view fate = "");
  std::optional<MembersChanged> strike_off(Peer& peer, std::string_view fate);
  MembersChanged announce_roster();
  void explain(const std::function<bool(const WorkerHello&)>& matches, std::string_view fate);

  const Run& run_;
  Options options_;
  RunRecord record_;
  Peers peers_;
  std::list<Missing> missing_;
  std::map<int, Returns> returns_;  ///< By slot.
  std::optional<Outcome> outcome_;
};

}  // namespace troupe::actors
