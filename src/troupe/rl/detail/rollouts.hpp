#pragma once

#include "troupe/rl/detail/policy.hpp"
#include "troupe/train/detail/compiled_function.hpp"

namespace troupe::detail {

/// Lets groups of environments act, and writes what they go through into the open turn of an Experience.
class Rollouts {
 public:
  /// All must outlive it.
  Rollouts(const Policy& policy, const Inference& weights, std::uint64_t seed, GuardedThread& thread,
           Experience& experience);

  /// `version` is that of the replica's host state.
  void begin(std::int64_t turn, Range groups, std::int64_t version);

  /// Takes one step in a group, or annotates a batch of its transitions, and says whether all groups are done.
  bool advance();

  /// The environments are now as the state has them.
  void note_commit() { committed_ = groups_; }

  /// How many transitions are annotated at once.
  static std::int64_t annotated_at_once(const Turns& turns);

 private:
  Range environments() const { return policy_.layout.turns.environments({group_, group_ + 1}); }
  Episodes& resume_group();
  void restart_ended(Episodes& episodes) const;
  void choose_actions(Episodes& episodes);
  void step(Episodes& episodes);
  void save(Episodes& episodes);
  void annotate();

  const Policy& policy_;
  const Inference& weights_;
  std::uint64_t seed_;
  GuardedThread& thread_;
  Experience& experience_;
  std::map<std::int64_t, CompiledFunction> explorers_;  ///< By the size of a group.
  std::optional<CompiledFunction> annotator_;

  std::map<std::int64_t, Episodes> live_;  ///< By group.
  Range committed_;                        ///< The groups among those that need not be loaded.
  std::int64_t version_ = 0;

  std::int64_t turn_ = 0;
  Range groups_;
  std::int64_t group_ = 0;
  std::int64_t steps_ = 0;      ///< That this group has taken in the turn,
  std::int64_t annotated_ = 0;  ///< and how many of its transitions have their notes.
};

}  // namespace troupe::detail
