#pragma once

// Checkpoints have these tensors of bytes, so a change to their layout needs a migration.
//
//   experience.transitions   a ring of rows: | Head | action | notes | observation | next observation |
//   experience.environments  for each:       | Episode | the environment's own state |
//   experience.episodes      an EpisodeRecord
//   experience.normalizer    doubles: a count, each value's mean, and each one's sum of squared deviations
//
// A rollout waits apart from those until its step commits. It has, for each environment, its entry and then its rows.

#include <array>

#include "troupe/rl/detail/episodes.hpp"
#include "troupe/rl/detail/turns.hpp"
#include "troupe/train/detail/host_state.hpp"

namespace troupe::detail {

/// The sizes of a job's experience.
struct ExperienceLayout {
  /// How a transition's row begins. The last two are those of its episode so far.
  struct Head {
    float reward, terminated, truncated, total, steps;
  };
  static constexpr std::int64_t head_floats = sizeof(Head) / sizeof(float);

  Turns turns;
  std::int64_t action_width = 0;
  std::int64_t notes = 0;
  std::size_t observation_bytes = 0;
  std::size_t state_bytes = 0;
  std::int64_t normalized = 0;  ///< How many values of an observation are; all or none.

  std::int64_t floats() const { return head_floats + action_width + notes; }
  std::size_t float_bytes() const { return floats() * sizeof(float); }
  std::size_t row_bytes() const { return (float_bytes() + (2 * observation_bytes) + 7) / 8 * 8; }
  std::size_t entry_bytes() const { return sizeof(Episode) + ((state_bytes + 7) / 8 * 8); }
  std::size_t rollout_bytes_each(std::int64_t turn) const {
    return entry_bytes() + (turns.time_of(turn).size() * row_bytes());
  }

  std::map<std::string, TensorType> tensors() const;
};

/// A replica's replay or rollout buffer, with its environments' states and what it knows of their episodes.
class Experience {
 public:
  using Head = ExperienceLayout::Head;

  /// The state must outlive it.
  Experience(const ExperienceLayout& layout, HostState& state) : layout_(layout), state_(state) {}

  /// As of the last committed turn.
  std::span<const std::byte> entry(std::int64_t environment) const;

  // The rollout of a turn that is not committed yet

  void open(std::int64_t turn);
  std::span<std::byte> rollout(Range environments);
  std::byte* new_entry(std::int64_t environment) { return &rollout_[environment * rollout_bytes_each_]; }
  std::byte* new_row(std::int64_t step, std::int64_t environment) {
    return new_entry(environment) + layout_.entry_bytes() + (step * layout_.row_bytes());
  }

  /// To be called once it is whole.
  void count_episodes();
  void commit();

  /// Writes the transitions at these places of a step's batch: their floats, and so many observations of each.
  void sample(std::uint64_t seed, Step step, Range places, int observations, std::byte* inputs, std::byte* targets);

  /// Of the latest episodes up to the end of a recent turn; NaN if none has ended.
  struct Means {
    double total = 0;
    double steps = 0;
  };
  Means latest_episodes(std::int64_t turn) const;

  /// Adds a committed turn's observations to the statistics, and returns all means and then all variances.
  std::vector<float> update_normalizer(std::int64_t turn);

  std::uint64_t digest() const;

 private:
  struct EpisodeRecord {
    static constexpr std::int64_t kept = 100;

    std::uint64_t digest = 0;  ///< Of all rollouts so far.
    std::int64_t count = 0;
    std::array<float, kept> totals{};  ///< Two rings.
    std::array<float, kept> steps{};

    Means means() const;
  };
  friend struct ExperienceLayout;

  EpisodeRecord& record() const;
  const std::vector<std::int64_t>& order_of(std::uint64_t key);

  ExperienceLayout layout_;
  HostState& state_;

  std::int64_t turn_ = -1;    ///< That is open.
  std::int64_t version_ = 0;  ///< Of the state, when a turn was last opened.
  std::vector<std::byte> rollout_;
  std::size_t rollout_bytes_each_ = 0;
  EpisodeRecord new_record_;
  std::map<std::int64_t, Means> recent_;  ///< By turn.

  std::uint64_t order_key_ = 0;
  std::vector<std::int64_t> order_;
};

}  // namespace troupe::detail
