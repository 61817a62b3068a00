#pragma once

// How collectives cut their data, and the checks of their arguments that all communicators share.

#include <span>
#include <vector>

#include "collective/communicator.hpp"

namespace troupe::collective {

/// `count` consecutive parts of [0, size), as even as can be when each begins at a multiple of `grain`.
std::vector<Range> even_parts(std::int64_t size, int count, std::int64_t grain);

inline std::span<float> part_of(std::span<float> data, Range part) { return data.subspan(part.begin, part.size()); }

void check_group(const Group& group);
void check_rank(const Communicator& communicator, int rank);
void check_parts(const Communicator& communicator, std::span<const float> data, std::span<const Range> parts);

/// Queues a copy for each transfer from this rank to itself, and leaves in the lists only what has to travel.
void settle_local_transfers(Communicator& communicator, std::vector<Communicator::Transfer>& sends,
                            std::vector<Communicator::Transfer>& receives);

}  // namespace troupe::collective
