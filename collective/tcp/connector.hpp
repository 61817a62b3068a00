#pragma once

// Makes a worker's tensor links, on a thread of its own, so that nothing that comes to its port delays a collective.
//
// - Of two ranks the higher dials. Both show the group's key by TLS, and the link stands once a hello is answered.
// - To a peer with the same host the hello offers shared memory. Where either end cannot have that, the socket serves.
// - A socket stays within TLS, unless each end either sees that it stays on the machine or has encryption off.
// - A caller with an unknown key is hung up on. It dials again, since this worker may yet be told of that group.
// - Callers that are not admitted are few and do not stay long: the oldest gives way, and a true peer dials again.

#include <functional>
#include <memory>
#include <string>

#include "collective/communicator.hpp"
#include "collective/tcp/link.hpp"

namespace troupe::collective::tcp {

/// With room for any host name and a port.
constexpr std::size_t longest_address = 263;

struct LinkOptions {
  bool shares_memory = true;  ///< With the ranks of this machine.
  bool encrypts = true;       ///< What goes to other machines.
};

class Connector {
 public:
  /// Called on the connector's thread.
  struct Listener {
    std::function<void(int peer, std::shared_ptr<Link> link)> linked;
    std::function<void(Failure)> failed;
  };

  /// Admits the links of one group. Once it is destroyed, its listener is not called again.
  class Line {
   public:
    virtual ~Line() = default;

    /// Asks for the link to a peer: a lower rank is dialled, until the group's deadline; a higher one will call.
    virtual void request(int peer, std::string address) = 0;
  };

  virtual ~Connector() = default;

  /// As "host:port", with an IPv6 address in brackets.
  virtual std::string address() const = 0;

  /// The line must not outlive the connector.
  virtual std::unique_ptr<Line> open(Group group, Listener listener) = 0;
};

/// Listens on a free port of `local_host`, or throws an InputError that says why it cannot.
std::unique_ptr<Connector> make_connector(const std::string& local_host, const std::string& advertised_host,
                                          LinkOptions links);

}  // namespace troupe::collective::tcp
