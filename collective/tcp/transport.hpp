#pragma once

#include "collective/communicator.hpp"

namespace troupe::collective::tcp {

/// Communicators for the host's memory, over TCP, and with `shares_memory` through memory between ranks of one machine.
std::unique_ptr<Transport> make_transport(const TransportOptions& options, bool shares_memory);

}  // namespace troupe::collective::tcp
