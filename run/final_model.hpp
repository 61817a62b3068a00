#pragma once

// A run's model: a checkpoint's tensors and the frozen ones, in model.safetensors or in shards with an index. Its
// digests lie beside it, so that its own bytes depend on nothing but the model.

#include "run/checkpoints.hpp"

namespace troupe::run {

using FrozenTensors = std::map<std::string, FrozenTensor>;

/// Sees to it that the folder holds these, once. Until there is a model, they have a file of their own.
void keep_frozen(Disk& disk, const RunFolder& folder, const FrozenTensors& frozen);

/// Writes the model of this checkpoint. Throws a CheckpointDamage if that is damaged, and has then changed nothing.
void write_model(Disk& disk, const RunFolder& folder, Step checkpoint, const FrozenTensors& frozen);

}  // namespace troupe::run
