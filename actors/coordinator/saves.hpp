#pragma once

#include "actors/coordinator/events.hpp"
#include "run/run.hpp"

namespace troupe::actors {

/// The learner's side of checkpoints: when one is due, and the one that is under way. There is never more than one.
class Saves {
 public:
  /// `best` is for the weights that early stopping may end with. `pause` is for a job that waits for workers, and
  /// `rescue` for a state that is about to be lost. A job cannot do without the saves of `best`, `end` and `rescue`, so
  /// if the disk refuses one, it is tried again for `patience`.
  enum class Occasion : std::uint8_t { schedule, best, end, clock, pause, rescue };

  using ToCheckpointer = Address<Expect, Abandon, Cancel, Load>;
  using ToLog = Address<Publish, SaveDelayed, SaveEnded>;

  Saves(Environment& environment, const Run& run, ToCheckpointer checkpointer, ToLog log);

  Step newest() const { return inventory_.newest; }
  const Checkpoints::Inventory& inventory() const { return inventory_; }
  const std::string& last_fault() const { return last_fault_; }

  /// Whether the job's end, its count of steps or a best score calls for one that has not been tried.
  std::optional<Occasion> due_at_pause(Step step, const std::optional<Evaluation>& evaluation, bool ends) const;

  /// Whether its period has passed, or the last was lost with a worker. Any step will do for those.
  bool due_by_clock(Step step) const;

  /// Whether a state that is at risk should be saved first.
  bool due_as(Occasion occasion, Step step) const { return step > newest() && tried_ != Attempt{step, occasion}; }

  /// One is under way, or waits to be tried again.
  bool busy() const { return save_ || retry_at_; }
  bool holds_up_training() const { return save_ && save_->occasion == Occasion::best; }
  bool awaits_snapshot() const { return save_ && !save_->step; }
  bool comes_from(MemberId member) const { return save_ && std::ranges::count(save_->senders, member) > 0; }
  bool goes_beyond(Step step) const { return save_ && save_->step > step; }

  /// Returns its name.
  std::string begin(Occasion occasion, Step step, std::vector<MemberId> senders);
  void snapped(Step step, const std::optional<Evaluation>& evaluation, std::optional<StoppingState> stopping_state);

  /// Returns the occasion of the save, made or failed; or nothing if it was given up or will be tried again.
  std::optional<Occasion> ended(const SaveEnded& ended);

  /// Says, once, that the time to try again has come.
  bool end_delay();

  /// A new generation drops the order for a snapshot.
  void halted();
  void member_left(MemberId member);
  void allow_another_try() { tried_.reset(); }

  /// The job has gone back, so the state that could not be saved is gone.
  void rewound();

  /// All checkpoints are gone.
  void forget();

  /// Has the newest checkpoint verified, after which Loaded will come.
  void load(int readers);
  bool has_loaded() const { return loaded_.has_value(); }

  /// The name under which it can be read.
  std::string take_loaded() { return std::exchange(loaded_, {}).value(); }
  void loaded(const Loaded& loaded);

 private:
  using Attempt = std::pair<Step, Occasion>;

  struct Save {
    std::string name;
    std::vector<MemberId> senders;
    Occasion occasion{};
    std::optional<Step> step;  ///< Known once the snapshot is taken.
    bool abandoned = false;
  };

  bool delay(const Save& save, const std::string& fault);

  Environment& environment_;
  const Run& run_;
  ToCheckpointer checkpointer_;
  ToLog log_;
  Checkpoints::Inventory inventory_;
  std::optional<Save> save_;
  std::optional<Attempt> tried_;
  bool owed_ = false;
  Time last_save_;
  std::string last_fault_;
  std::optional<Time> refused_at_;  ///< By the disk, for the first time since a save has ended.
  std::optional<Time> retry_at_;
  bool loading_ = false;
  std::optional<std::string> loaded_;
};

}  // namespace troupe::actors
