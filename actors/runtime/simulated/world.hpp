#pragma once

// Machines, processes and a network on one thread, with a clock that jumps from event to event. Every delay is drawn
// from one seed, so a seed replays a history exactly.

#include <deque>
#include <map>
#include <set>

#include "actors/runtime/simulated/memory_disk.hpp"
#include "actors/runtime/simulated/schedule.hpp"

namespace troupe::actors::simulated {

class Process;

class World {
 public:
  /// Builds a process's actors, and returns what owns them.
  using Program = std::function<std::shared_ptr<void>(Process&)>;

  struct Line {
    Time time;
    int pid = 0;
    std::string text;
  };

  explicit World(std::uint64_t seed) : schedule_(seed) {}
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World();

  Schedule& schedule() { return schedule_; }
  MemoryDisk& disk(const std::string& machine) { return disks_[machine]; }

  /// The process lasts as an object for as long as the world.
  Process& start(const std::string& machine, Program program);

  /// Those that are alive.
  std::vector<Process*> processes() const;

  /// Holds back all traffic between two machines, as a firewall does that drops it, or lets it through again.
  void cut(const std::string& one, const std::string& other) { cuts_.insert(std::minmax(one, other)); }
  void heal() { cuts_.clear(); }
  bool is_cut(const std::string& one, const std::string& other) const {
    return cuts_.contains(std::minmax(one, other));
  }

  /// What `spawn_worker` runs.
  std::function<Program(const Bytes& worker_config)> worker_program;

  /// If set, sees each frame as it is sent, and drops it by returning false. It may answer through `back`.
  std::function<bool(const Bytes& frame, Link& back)> tamper;

  /// All that processes have printed, and how they ended.
  std::vector<Line> transcript;

  /// If set, processes have a terminal of this size, and `view` is what it shows.
  std::optional<Screen> screen;
  std::string view;

  struct Port {
    Process* process = nullptr;
    std::string token;
    std::optional<LinkOwner> owner;
  };
  std::map<std::string, Port> ports;  ///< By endpoint.

 private:
  Schedule schedule_;
  std::map<std::string, MemoryDisk> disks_;
  std::set<std::pair<std::string, std::string>> cuts_;
  std::vector<std::unique_ptr<Process>> processes_;
};

/// One direction of a connection: it delivers in order, after a delay, and only while the machines are not cut off.
class Channel : public std::enable_shared_from_this<Channel> {
 public:
  Channel(World& world, std::string from, std::string to);

  void carry(std::function<void()> deliver);

 private:
  void pump();

  World& world_;
  std::string from_;
  std::string to_;
  Duration latency_;  ///< Some connections are much slower than others.
  std::deque<std::function<void()>> queue_;
};

}  // namespace troupe::actors::simulated
