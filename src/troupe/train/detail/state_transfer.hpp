#pragma once

// Between a replica's flat buffers and its state under PyTorch's names and layouts.

#include "troupe/graph/detail/plan.hpp"
#include "troupe/train/detail/layout.hpp"

namespace troupe::detail {

/// Of a replica that has all of the moments, or none.
ReplicaState download_state(Backend& backend, Bindings slots, const Layout& layout);

/// Checks all of the state before it changes anything. Of the moments it takes those of `slice`.
void upload_state(const ReplicaState& state, Backend& backend, Bindings slots, const Layout& layout, Range slice);

/// A slice's parameters and moments as they lie in memory. The last slice brings the rest of the state too.
NamedTensors download_shard(Backend& backend, Bindings slots, const Layout& layout, Range slice);
ReplicaState assemble_state(std::span<const NamedTensors> shards, const Layout& layout);

/// Copies the first values that files hold into the state, one tensor at a time.
void upload_stored(Backend& backend, Bindings slots, const Layout& layout);

}  // namespace troupe::detail
