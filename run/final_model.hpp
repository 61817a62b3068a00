#pragma once

// A folder's model.safetensors. Its digest lies beside it, so that its own bytes depend on nothing but the model.

#include "run/run_folder.hpp"

namespace troupe::run {

/// Writes the model and its digest.
void write_model(Disk& disk, const RunFolder& folder, ByteView model);

/// Whether these bytes of the folder's model are known not to be what a run that ended at step `end` wrote.
bool is_model_damaged(Disk& disk, const RunFolder& folder, ByteView model, Step end);

}  // namespace troupe::run
