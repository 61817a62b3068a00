#pragma once

// Links between two workers of one machine, whose frames travel through memory that both have mapped.
//
// - The memory has no name in any file system, so it goes with the last of the two processes, however they end.
// - The second opens it through the first one's /proc/PID/fd, which the kernel refuses to other users.
// - The link keeps its socket: a byte on it wakes a peer that sleeps, and its end tells that the peer has gone.

#include <memory>

#include "collective/tcp/link.hpp"

namespace troupe::collective::tcp {

struct SharedMemory {
  struct Unmap {
    std::size_t bytes;
    void operator()(std::byte* start) const;
  };

  std::unique_ptr<std::byte, Unmap> mapping;
  detail::Descriptor file;
  Offer offer;
  bool made_here = false;
};

/// For a link in a group of this size, since the more links a rank may have, the less each gets. Null if the
/// machine has none to give.
std::unique_ptr<SharedMemory> make_shared_memory(int group_size);

/// Null if it is out of this process's reach, as in another container.
std::unique_ptr<SharedMemory> open_shared_memory(const Offer& offer, int group_size);

/// Once both ends have the memory.
std::unique_ptr<Link> make_memory_link(detail::Descriptor socket, SharedMemory memory);

}  // namespace troupe::collective::tcp
