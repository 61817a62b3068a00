#pragma once

#include "actors/uplink.hpp"

namespace troupe::actors {

/// Leave the job, without costing it anything.
struct Leave {};

/// Keeps one machine's workers running: spawns them, tells the coordinator how they died, kills those that it
/// dismisses, and replaces them until one keeps dying. It ends with the job, or when it has no worker left.
class Agent : public Actor {
 public:
  struct Options {
    std::string build;
    Endpoint coordinator;
    std::string token;
    std::vector<WorkerConfig> workers;  ///< Their devices and threads; the rest is filled in.
    bool local = false;                 ///< The coordinator is in this process, and does the talking.
  };

  Agent(Mailbox& mailbox, Options options);

  void on(const Leave& leave);
  void on(const ChildExited& exited);
  void on(const Disconnected& disconnected);
  void on(const LinkOpened& /*opened*/) {}
  void on(const Welcome& welcome);
  void on(const WorkerList& list);
  void on(const Dismiss& dismiss);

  /// The uplink's.
  void on(const Outcome& outcome) { finish(outcome); }

 private:
  struct Place {
    WorkerConfig worker_config;
    std::unique_ptr<Child> child;
    bool retired = false;
    std::string dismissal;  ///< Why we have killed the child, if we have.
    Duration absent_for{};

    // Since one of its workers last took the job further.
    int deaths = 0;
    int failures = 0;  ///< The deaths that were its own doing.
    std::string first_death;
  };

  void spawn(Place& place);
  void replace_or_give_up(Place& place, const ChildExited& exited);
  void do_without(Place& place, const ChildExited& exited, const Outcome& refusal);
  void retire(Place& place, Outcome outcome);
  Place* find(int pid);
  void tell(const std::string& line) const;

  Options options_;
  std::vector<Place> places_;
  Deadlines deadlines_ = Deadlines::of({});
  bool connected_ = false;
  bool leaving_ = false;
  Spawned<Uplink> uplink_;
};

}  // namespace troupe::actors
