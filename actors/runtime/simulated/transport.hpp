#pragma once

#include "actors/runtime/simulated/process.hpp"
#include "collective/communicator.hpp"

namespace troupe::actors::simulated {

/// The tensor links of a World. Its communicators do the worst that the interface allows, as NCCL's do: one rank may
/// finish while another never does, a sum may "succeed" with garbage once a peer has aborted, and aborting takes a
/// while and scribbles on the memory of what was unfinished. It must outlive the world's processes.
class Fabric {
 public:
  std::unique_ptr<collective::Transport> make_transport(Process& process);

 private:
  class Member;
  class Port;

  /// What has come to one rank from one peer.
  struct Inbox {
    std::deque<Bytes> messages;
    bool closed = false;
  };

  struct Seat {
    Member* member = nullptr;
    std::string host;  ///< Empty until its rank has come.
    std::map<int, Inbox> from;
    std::map<int, std::shared_ptr<Channel>> to;
    std::vector<std::pair<int, std::optional<Bytes>>> early;  ///< What was sent to it before then, and by whom.
  };

  std::map<std::string, std::weak_ptr<std::vector<Seat>>> groups_;  ///< By ticket.
};

}  // namespace troupe::actors::simulated
