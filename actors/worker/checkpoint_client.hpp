#pragma once

#include "actors/parcel.hpp"
#include "actors/runtime/actor.hpp"
#include "actors/worker/events.hpp"
#include "actors/worker/worker_stats.hpp"

namespace troupe::actors {

/// Carries parcels between a worker and the Checkpointer, on a link and a thread of its own, so that neither votes nor
/// steps wait behind them. It starts over when the link fails, until the transfer is done, refused or replaced.
class CheckpointClient : public Actor {
 public:
  struct Options {
    Endpoint coordinator;
    std::string token;
    WorkerStats* stats = nullptr;
    Address<Fetched> worker;
    ToCoordinator learner;
  };

  CheckpointClient(Mailbox& mailbox, Options options) : Actor(mailbox), options_(std::move(options)) {}

  void on(const Deliver& deliver);
  void on(Fetch fetch);
  void on(const LinkOpened& opened);
  void on(const LinkReceived& received);
  void on(const LinkClosed& closed);

 private:
  struct Transfer {
    Message greeting;
    Deadlines deadlines;
    Bytes outgoing;
    std::optional<Fetch> fetch;
    std::optional<IncomingParcel> incoming;
    Duration silent_for{};
  };

  void begin(Transfer transfer);
  void watch(std::int64_t transfer);
  void receive(const Chunk& chunk);
  void hang_up();
  void end();

  Options options_;
  std::optional<Transfer> transfer_;
  std::int64_t transfers_ = 0;
  std::shared_ptr<Link> link_;
};

}  // namespace troupe::actors
