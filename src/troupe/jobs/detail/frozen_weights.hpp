#pragma once

#include <filesystem>

#include "troupe/nn/detail/saved_tensors.hpp"

namespace troupe::detail {

/// Adds the frozen tensors of the run in `folder` that a checkpoint's tensors lack. Each is checked against its digest
/// as it is read. A missing or damaged one is an InputError.
void add_frozen_tensors(SavedTensors& tensors, const std::filesystem::path& folder);

/// Says what is wrong with a run's frozen weights, and what to do.
[[noreturn]] void refuse_frozen_tensors(const std::filesystem::path& folder, std::string_view fault);

}  // namespace troupe::detail
