#pragma once

#include <array>
#include <mutex>

#include "monitoring/history.hpp"
#include "run/run_folder.hpp"
#include "troupe/train/workload.hpp"

namespace troupe::monitoring {

inline constexpr std::array<const char*, 4> phase_names{"data", "compute", "reduce", "wait"};

/// Seconds, in the order of `phase_names`.
using Phases = std::array<double, phase_names.size()>;

struct Speed {
  double samples_a_second = 0;
  double seconds_left = 0;

  // Each is 0 if it is unknown.
  double tokens_a_second = 0;
  double environment_steps_a_second = 0;
  double flops_a_second = 0;
  double share_of_peak = 0;  ///< Of the workers' GPUs.
};

/// What is known of the workers that have had one slot.
struct SlotFigures {
  // Of them all
  std::int64_t joins = 0;
  Phases seconds{};
  double vote_seconds = 0;
  double lag_seconds = 0;
  double reduced_bytes = 0;

  // Of the latest
  Status::Worker last_seen;
  std::int64_t share = 0;  ///< Its micro-batches in a step.
  Vitals vitals;
  Phases recent_seconds{};  ///< These three forget what is more than a few seconds old.
  double recent_micro_batches = 0;
  double recent_micro_batch_seconds = 0;

  /// Seconds for a micro-batch, or 0 before the first.
  double pace() const { return recent_micro_batches > 0 ? recent_micro_batch_seconds / recent_micro_batches : 0; }
  std::int64_t restarts() const { return std::max<std::int64_t>(joins - 1, 0); }
};

/// All that a job shows of itself: a scrape, the page and the terminal view are each a pure function of this.
struct Board {
  static constexpr std::array step_bounds{0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,
                                          0.25,   0.5,   1.0,    2.5,   5.0,  10.0,  30.0, 60.0};

  void began_at(Step step, bool recovered);
  void stepped(const StepRecord& record, std::int64_t samples_in_it);
  void evaluated(const Scores& all, const Outline& outline);
  void checkpointed(Step newest, double time);
  void joined(const Status::Worker& newcomer);
  void assigned(const std::vector<std::pair<Slot, std::int64_t>>& shares);
  void lagged(Slot slot, Duration lag);
  void spent(Slot slot, const Account& account, std::optional<Vitals> vitals);

  /// Those of the latest step that are known, with their names.
  std::vector<std::pair<std::string, double>> step_figures() const;

  /// Blank for a slot of which nothing is known yet.
  const SlotFigures& of(int slot) const;

  std::string name;
  Status status;
  std::int64_t starts = 0;
  double began = 0;  ///< When this coordinator did.

  // Under this coordinator. None of them ever falls.
  std::int64_t steps = 0;
  std::int64_t samples = 0;
  std::int64_t skipped = 0;
  std::int64_t recoveries = 0;
  std::int64_t checkpoints = 0;
  std::int64_t failed_checkpoints = 0;
  double step_seconds = 0;
  std::array<std::int64_t, step_bounds.size() + 1> steps_within{};  ///< By the first bound that they are within.

  std::optional<StepRecord> latest;
  std::vector<std::string> figure_names;
  SampleWork work;
  Speed speed;
  std::vector<std::pair<std::string, double>> scores;  ///< Of the latest evaluation, in the outline's order.
  std::shared_ptr<const std::string> mistakes;         ///< The text of mistakes.json, if there is one.
  Step saved;
  double saved_at = 0;  ///< `began`, until there is a new checkpoint.
  std::vector<SlotFigures> slots;
  std::deque<Mark> marks;  ///< Those of this start that the log does not have.
  Log::Extent log;

  // The reporter's part
  std::shared_ptr<const History> history = std::make_shared<History>();

 private:
  SlotFigures& figures(Slot slot);
};

/// The Board that the coordinator's threads share. Readers take a copy, so a slow one holds up nobody.
class SharedBoard {
 public:
  /// The board is locked for as long as this lasts, so nothing that waits may be done meanwhile.
  class Access {
   public:
    explicit Access(SharedBoard& owner) : lock_(owner.mutex_), board_(owner.board_) {}
    Board* operator->() const { return &board_; }

   private:
    std::scoped_lock<std::mutex> lock_;
    Board& board_;
  };

  Access access() { return Access(*this); }

  Board copy() const {
    const std::scoped_lock lock(mutex_);
    return board_;
  }

 private:
  mutable std::mutex mutex_;
  Board board_;
};

}  // namespace troupe::monitoring
