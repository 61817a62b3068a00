#pragma once

// Finding the run that a model was exported from. People publish exports, so those hold no path and nothing of the
// samples. They hold a key, and the user's cache has a link from that key to the run.

#include <filesystem>

namespace troupe::detail {

/// Marks the folder `to` as made from `from`, which is a run or has such a mark itself.
void link_to_run(const std::filesystem::path& from, const std::filesystem::path& to);

/// Empty if the folder has no mark, or its run is not where it was.
std::filesystem::path linked_run(const std::filesystem::path& folder);

}  // namespace troupe::detail
