#pragma once

// Between a replica's flat buffers and its state under PyTorch's names and layouts.

#include "troupe/graph/detail/plan.hpp"
#include "troupe/train/detail/layout.hpp"

namespace troupe::detail {

ReplicaState download_state(Backend& backend, Bindings slots, const Layout& layout);

/// Checks all of the state before it changes anything.
void upload_state(const ReplicaState& state, Backend& backend, Bindings slots, const Layout& layout);

/// Copies the first values that files hold into the state, one tensor at a time.
void upload_stored(Backend& backend, Bindings slots, const Layout& layout);

}  // namespace troupe::detail
