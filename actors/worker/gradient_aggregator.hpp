#pragma once

#include <deque>
#include <map>

#include "actors/uplink.hpp"
#include "actors/worker/events.hpp"
#include "actors/worker/worker_stats.hpp"
#include "collective/communicator.hpp"

namespace troupe::actors {

/// Owns a worker's communicators. It runs apart from the device's thread, so it reduces a bucket while the backward
/// pass goes on, and aborts at once when the members change. The next group forms while the last is still aborting.
/// It runs apart from the heartbeats too, since starting a GPU can take many seconds.
class GradientAggregator : public Actor {
 public:
  using TransportFactory = std::function<std::unique_ptr<collective::Transport>(const collective::TransportOptions&)>;

  struct Options {
    TransportFactory make_transport;
    collective::TransportOptions transport;  ///< But for `local_host`, which the link to the coordinator tells.
    WorkerStats* stats = nullptr;
    Address<Welcome, Disconnected, Halting, Cleared, Communicated> worker;
    ToCoordinator learner;
  };

  GradientAggregator(Mailbox& mailbox, Options options) : Actor(mailbox), options_(std::move(options)) {}

  void on(const LinkOpened& opened);
  void on(const Disconnected& disconnected);
  void on(const Welcome& welcome);
  void on(const Halt& halt);
  void on(const Form& form);
  void on(Communicate communicate);

 private:
  struct Group {
    Generation generation;
    bool broken = false;
    std::deque<Communicate> unfinished;  ///< They must last as long as the communicator may touch what they own.
    std::unique_ptr<collective::Communicator> communicator;  ///< None for a lone worker that owns everything.
  };

  bool in(Generation generation) const { return group_ && group_->generation == generation; }
  void trace(const Span& span);
  Duration allowance() const;
  void then(std::function<void()> next);
  void abort();
  void clear_when_quiet();

  Options options_;
  Deadlines deadlines_;
  std::unique_ptr<collective::Transport> transport_;
  std::string rendezvous_;  ///< Opened, and not yet given to a group.
  std::unique_ptr<Group> group_;
  std::map<Generation, std::unique_ptr<Group>> aborting_;
  Time last_bucket_done_;  ///< Of those that were traced.
};

}  // namespace troupe::actors
