#pragma once

// How collectives cut their data, and the checks of their arguments that all communicators share.

#include <span>
#include <vector>

#include "collective/communicator.hpp"

namespace troupe::collective {

/// `count` consecutive parts of [0, size), as even as can be when each begins at a multiple of `grain`.
std::vector<Range> even_parts(std::int64_t size, int count, std::int64_t grain);

template <class T>
std::span<T> part_of(std::span<T> data, Range part) {
  return data.subspan(part.begin, part.size());
}

/// As the communicator's own, but the first `roundable` floats of `data` may be rounded to bf16, and the rest never.
void all_reduce(Communicator& communicator, std::span<float> data, std::int64_t roundable);
void reduce_scatter(Communicator& communicator, std::span<float> data, std::vector<Range> parts,
                    std::int64_t roundable);

void check_group(const Group& group);
void check_rank(const Communicator& communicator, int rank);
void check_parts(const Communicator& communicator, std::span<const float> data, std::span<const Range> parts);

/// Queues a copy for each transfer from this rank to itself, and leaves in the lists only what has to travel.
void settle_local_transfers(Communicator& communicator, std::vector<Communicator::Transfer>& sends,
                            std::vector<Communicator::Transfer>& receives);

}  // namespace troupe::collective
