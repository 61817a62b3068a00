#pragma once

// Going on from a checkpoint of one run in the folder of another. The new folder gets a copy of that checkpoint, the
// log up to it and a record of its own, and from then on it is resumed like any other.
//
// - The old folder is only read, and never again once the new one has a checkpoint.
// - The checkpoints get their name last, in one step. A folder without them is prepared again from the start.

#include "run/run_folder.hpp"
#include "troupe/core/config.hpp"
#include "troupe/train/workload.hpp"

namespace troupe::cluster {

/// What --from and --best say.
struct BranchPoint {
  std::filesystem::path path;  ///< Of a run or of a checkpoint; empty for neither.
  bool best = false;
};

class Branch {
 public:
  /// Throws an InputError if there is no such run, or if `folder` holds one that has come from elsewhere.
  Branch(BranchPoint point, run::RunFolder folder);

  /// The folder with the state that the job goes on from: the old one, until the new one has been prepared.
  const run::RunFolder& predecessor() const { return is_prepared_ ? folder_ : source_; }

  /// Makes the new folder, which must be locked, a run with this id that the job can resume, unless it is that already.
  /// Returns a line for a person. Throws an InputError that names any change which cannot work.
  std::string prepare(const Config& config, const Job& job, const Outline& outline, const std::string& id) const;

 private:
  void expect_same_origin(const run::RunOrigin& origin) const;
  Step chosen_step(const Outline& outline) const;
  run::RunRecord revised_record(const Config& config, const Outline& outline) const;

  BranchPoint point_;  ///< With an absolute path.
  run::RunFolder folder_;
  run::RunFolder source_;
  Step named_;  ///< 0 unless the path is a checkpoint's.
  bool is_prepared_ = false;
};

}  // namespace troupe::cluster
