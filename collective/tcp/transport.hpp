#pragma once

#include "collective/communicator.hpp"
#include "collective/tcp/connector.hpp"

namespace troupe::collective::tcp {

/// Communicators for the host's memory.
std::unique_ptr<Transport> make_transport(const TransportOptions& options, LinkOptions links);

}  // namespace troupe::collective::tcp
