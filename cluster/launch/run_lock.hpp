#pragma once

#include "run/descriptor.hpp"
#include "run/run_folder.hpp"

namespace troupe::cluster {

/// Marks a run folder as in use. The kernel lifts it however its process ends.
class RunLock {
 public:
  /// Creates the folder. Throws an InputError if that fails, or if a job is running in it.
  explicit RunLock(const run::RunFolder& folder);

  /// Whether the folder no longer has the file that is locked, so that nothing keeps another job out.
  bool is_gone_from(const run::RunFolder& folder) const;

  static bool is_held(const run::RunFolder& folder);

  /// Throws as the constructor does, and touches nothing. It allows a coordinator that was just killed time to die.
  static void expect_free(const run::RunFolder& folder);

 private:
  run::Descriptor file_;
};

}  // namespace troupe::cluster
