#pragma once

#include <filesystem>
#include <optional>

namespace troupe::detail {

/// How many cores' worth of time this process may use: the least quota of its cgroup (v1 or v2) and those above it.
/// /proc and the mounts that it names are looked for under `root`.
std::optional<double> cgroup_cpu_quota(const std::filesystem::path& root = "/");

/// The same for bytes of memory.
std::optional<std::size_t> cgroup_memory_limit(const std::filesystem::path& root = "/");

}  // namespace troupe::detail
