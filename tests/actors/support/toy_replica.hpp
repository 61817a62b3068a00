#pragma once

#include "tests/actors/support/toy.hpp"

namespace troupe::toy {

/// How many weights there are.
inline constexpr std::int64_t width = 12;

/// Whatever it has no right to read, it keeps as NaN: shards that it does not hold, and weights after their pass.
std::unique_ptr<Replica> make_toy_replica(const Job& job, Options options, float rate, int buffers);

}  // namespace troupe::toy
