#pragma once

// Links between two workers of one machine, whose frames travel through memory that both have mapped. Such a link keeps
// its socket: a byte on it wakes a peer that sleeps, and its end tells that the peer has gone.

#include "collective/tcp/link.hpp"
#include "collective/tcp/shared_memory.hpp"

namespace troupe::collective::tcp {

/// The more links a rank may have, the less memory each gets.
std::size_t link_bytes(int group_size);

/// Once both ends have the memory.
std::unique_ptr<Link> make_memory_link(detail::Descriptor socket, SharedMemory memory);

}  // namespace troupe::collective::tcp
