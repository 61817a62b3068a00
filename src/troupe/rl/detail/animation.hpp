#pragma once

#include <filesystem>

#include "troupe/rl/detail/policy.hpp"

namespace troupe::detail {

/// Plays evaluation's first episode on the CPU, with the weights that the algorithm has now, and writes it as a GIF.
void write_episode(const Policy& policy, const std::filesystem::path& file);

}  // namespace troupe::detail
