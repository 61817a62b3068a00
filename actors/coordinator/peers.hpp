#pragma once

#include <map>
#include <unordered_map>

#include "actors/coordinator/events.hpp"

namespace troupe::actors {

struct LinkedAgent {
  AgentHello hello;
  bool leaving = false;
};

struct LinkedWorker {
  WorkerHello hello;
  Slot slot;
  std::string admission;
  bool ready = false;
  bool proven = false;
  Duration preparing_for{};  ///< Since its `progress` last rose.
  std::int64_t progress = 0;
  std::string address;  ///< Where its peers reach it, once it has told.

  /// As in "worker 1 (pid 4242 on node-a)".
  std::string name() const;
};

/// The far end of one of the coordinator's links.
struct Peer {
  struct Stranger {};
  struct CheckpointClient {};
  struct Parting {};  ///< It has been sent an Outcome, and should hang up.

  MemberId id{};
  std::shared_ptr<Link> link;
  bool on_loopback = false;
  std::variant<Stranger, CheckpointClient, Parting, LinkedAgent, LinkedWorker> role;
  Duration silent_for{};

  template <class Role>
  Role* as() {
    return std::get_if<Role>(&role);
  }
};

/// All peers, and the ways to look them up. A pointer stays valid until its peer is removed.
class Peers {
 public:
  Peer& add(std::shared_ptr<Link> link);
  void remove(Peer& peer);
  bool empty() const { return peers_.empty(); }

  /// Null if there is none.
  Peer* find(MemberId id);
  Peer* find(const std::shared_ptr<Link>& link);
  Peer* find_agent(const std::string& agent);

  /// These are in the order in which the links opened.
  std::vector<Peer*> all();
  std::vector<Peer*> workers();
  std::vector<Peer*> workers_of(const std::string& agent);

  /// The slot of the worker that this one replaces, if that is free; or else the lowest that is.
  Slot assign_slot(const WorkerHello& hello);

 private:
  std::map<MemberId, Peer> peers_;
  std::unordered_map<const Link*, Peer*> by_link_;  ///< Asked for each message, where a tree would miss the cache.
  std::int64_t opened_ = 0;
  std::vector<std::pair<std::string, int>> slots_;  ///< The agent and the place that last had each.
};

}  // namespace troupe::actors
