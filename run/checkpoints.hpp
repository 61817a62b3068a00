#pragma once

#include "run/digests.hpp"
#include "run/log.hpp"
#include "run/run_folder.hpp"
#include "run/stopping_state.hpp"
#include "troupe/train/workload.hpp"

namespace troupe::run {

/// Whether these scores are better in `metric` than the best so far.
bool beats(const Scores& scores, const std::optional<double>& best, const Outline::Metric& metric);

/// A checkpoint's files are not what was written. That they cannot be read just now is no damage.
class CheckpointDamage : public Error {
 public:
  using Error::Error;
};

enum class StateFile : std::uint8_t { model, optimizer };

const char* name_of(StateFile file);

/// A stretch of one of a checkpoint's files.
struct FilePiece {
  StateFile file = StateFile::model;
  std::int64_t offset = 0;
  std::int64_t bytes = 0;
  std::uint64_t digest = 0;  ///< `piece_digest` of them, once they are written.
};

/// A run's checkpoints, in the format that docs/failures.md gives. A folder is named step-N only while it is whole.
class Checkpoints {
 public:
  struct Policy {
    int keep = 1;
    std::optional<Outline::Metric> best;
  };

  struct Inventory {
    Step newest;  ///< 0 if there is none.
    std::optional<double> best_score;
    Step best;
    std::vector<Step> steps;
  };

  Checkpoints(Disk& disk, const RunFolder& folder, Policy policy);

  /// Of the checkpoints up to a step. It believes the names and manifests, and reads no tensors.
  Inventory inventory(Step last = {Job::most_steps}) const;

  /// What the manifests say of early stopping.
  std::vector<StoppingState> stopping_states() const;

  /// Makes a hidden folder by this name, with both files empty, for any process to write pieces into. It removes that
  /// of any earlier save, so that whoever still writes there harms nothing.
  std::filesystem::path begin(const std::string& name);

  /// Makes that folder the checkpoint of a step. The pieces must cover its files once, in any order. Throws an Error if
  /// the disk fails, and has then changed no checkpoint. It may be called again, also after it has succeeded.
  void publish(const std::string& name, Step step, std::vector<FilePiece> pieces, const Scores& scores,
               const std::optional<StoppingState>& stopping_state = {});

  /// Removes what a save has begun.
  void discard();

  /// Removes what the policy does not keep.
  void prune();

  struct Loaded {
    Step step;
    std::vector<std::string> damage;  ///< What is wrong with each newer one, which has been set aside.
  };

  /// The newest that matches its checksums. If none does, or one cannot be read, it throws and changes nothing.
  Loaded load();

  /// The path of a file that matches its checksums. Throws a CheckpointDamage, or another Error for any other cause.
  std::filesystem::path verified(Step step, StateFile file) const;

  /// Nothing if the manifest is missing or damaged.
  std::optional<FileDigests> digests(Step step, StateFile file) const;

  std::filesystem::path folder_of(Step step) const;

  /// A folder without any of a checkpoint's files is passed over.
  std::vector<Step> newest_first() const;

 private:
  std::filesystem::path partial_folder(const std::string& name) const;
  Scores scores_of(Step step) const;
  std::optional<std::string> damage_of(Step step) const;
  void set_aside(Step step);

  Disk& disk_;
  std::filesystem::path root_;
  Policy policy_;
};

}  // namespace troupe::run
