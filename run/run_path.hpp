#pragma once

#include "run/run_folder.hpp"

namespace troupe::run {

/// What a user's path names: a folder that should be a run's, or a checkpoint within a run.
struct RunPath {
  RunFolder folder;
  Step checkpoint;  ///< 0 for the run itself.

  /// The path may be a link, such as "latest".
  static RunPath of(const std::filesystem::path& path);
};

}  // namespace troupe::run
