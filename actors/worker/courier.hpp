#pragma once

#include "actors/parcel.hpp"
#include "actors/runtime/actor.hpp"
#include "actors/worker/events.hpp"
#include "actors/worker/pulse.hpp"

namespace troupe::actors {

/// Carries parcels between a worker and the Checkpointer, on a link and a thread of its own, so that neither votes nor
/// steps wait behind them. It starts over when the link fails, until the errand is done, refused or replaced.
class Courier : public Actor {
 public:
  struct Options {
    Endpoint coordinator;
    std::string token;
    Pulse* pulse = nullptr;
    Address<Fetched> worker;
    ToCoordinator learner;
  };

  Courier(Mailbox& mailbox, Options options) : Actor(mailbox), options_(std::move(options)) {}

  void on(const Deliver& deliver);
  void on(Fetch fetch);
  void on(const LinkOpened& opened);
  void on(const LinkReceived& received);
  void on(const LinkClosed& closed);

 private:
  struct Errand {
    Message greeting;
    Deadlines deadlines;
    Bytes outgoing;
    std::optional<Fetch> fetch;
    std::optional<IncomingParcel> incoming;
    Duration silent_for{};
  };

  void begin(Errand errand);
  void watch(std::int64_t errand);
  void receive(const Chunk& chunk);
  void hang_up();
  void end();

  Options options_;
  std::optional<Errand> errand_;
  std::int64_t errands_ = 0;
  std::shared_ptr<Link> link_;
};

}  // namespace troupe::actors
