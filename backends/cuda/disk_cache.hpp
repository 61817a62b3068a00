#pragma once

// What is slow to work out and worth keeping between runs: compiled kernels, and which algorithm was fastest. It lies
// in troupe/kernels under XDG_CACHE_HOME or ~/.cache. Losing it, or being unable to write it, only costs time.

#include <optional>
#include <string>

namespace troupe::cuda {

std::optional<std::string> recall(const std::string& key);

void memorize(const std::string& key, const std::string& value);

}  // namespace troupe::cuda
