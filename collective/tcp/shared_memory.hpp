#pragma once

// Memory that workers of one machine have all mapped. It has no name in any file system, so it goes with the last of
// them, however they end. The others open it through the maker's /proc/PID/fd, which the kernel refuses to other users.

#include <memory>

#include "collective/tcp/frames.hpp"
#include "troupe/core/detail/descriptor.hpp"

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

/// Filled with zeros. Null if the machine has none to give.
std::unique_ptr<SharedMemory> make_shared_memory(std::size_t bytes);

/// Null if it has another size, or is out of this process's reach, as in another container.
std::unique_ptr<SharedMemory> open_shared_memory(const Offer& offer, std::size_t bytes);

}  // namespace troupe::collective::tcp
