#pragma once

#include "run/checkpoints.hpp"

namespace troupe::run {

/// Makes `to`, which has no checkpoint, a run with this record, these checkpoints of `from`, and its log up to the last
/// of them. If it is interrupted, `to` still has no checkpoint. Throws a CheckpointDamage if a copy fails its checksum.
void copy_run(const RunFolder& from, std::span<const Step> steps, const RunFolder& to, const RunRecord& record);

}  // namespace troupe::run
