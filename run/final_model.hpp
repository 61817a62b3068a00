#pragma once

// A run's model: a checkpoint's tensors and the frozen ones, in model.safetensors or in shards with an index. Its
// digests lie beside it, so that its own bytes depend on nothing but the model.

#include "run/checkpoints.hpp"
#include "run/model_files.hpp"

namespace troupe::run {

using FrozenTensors = std::map<std::string, FrozenTensor>;

/// Sees to it that the folder holds these, once. Until there is a model, they have a file of their own. It reads no
/// tensor if they seem to be there.
void keep_frozen(Disk& disk, const RunFolder& folder, const FrozenTensors& frozen);

/// The same, but it reads what the folder holds. Says whether that was damaged, and has been written anew.
bool repair_frozen(Disk& disk, const RunFolder& folder, const FrozenTensors& frozen);

/// Writes the model of this checkpoint. Throws a CheckpointDamage if that is damaged, and has then changed nothing.
void write_model(Disk& disk, const RunFolder& folder, Step checkpoint, const FrozenTensors& frozen,
                 std::int64_t shard_bytes = largest_shard);

/// Writes a model that is one file, and its digest.
void write_model_file(Disk& disk, const RunFolder& folder, ByteView model);

/// What people and `Weights` open: model.safetensors, or the index if the model is in shards.
std::filesystem::path model_path(Disk& disk, const RunFolder& folder);

/// The names of the model's files that are known not to be what a run that ended at step `end` wrote. Such a file may
/// be missing.
std::vector<std::string> damaged_model_files(Disk& disk, const RunFolder& folder, Step end);

}  // namespace troupe::run
