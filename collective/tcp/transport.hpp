#pragma once

#include "collective/communicator.hpp"

namespace troupe::collective::tcp {

/// Communicators for the host's memory, over TCP.
std::unique_ptr<Transport> make_transport(const TransportOptions& options);

}  // namespace troupe::collective::tcp
