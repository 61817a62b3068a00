#pragma once

#include "actors/worker/collective_queue.hpp"
#include "actors/worker/local_state.hpp"

namespace troupe::actors {

/// Makes a form's moves, from device to device, and then calls `done`. The state of a replica without Ownership is
/// broadcast whole instead, through the hosts' memory.
void move_shards(const Form& form, LocalState& state, const Outline& outline, CollectiveQueue& queue,
                 std::function<void()> done);

}  // namespace troupe::actors
