#pragma once

#include "actors/coordinator/events.hpp"
#include "actors/damage_count.hpp"
#include "actors/runtime/actor.hpp"
#include "monitoring/mistakes.hpp"
#include "monitoring/progress.hpp"
#include "run/run.hpp"

namespace troupe::actors {

/// Tells what goes on: in the log, status.json, on the web page and on the console. It has a thread of its own, and
/// a disk that fails costs only a warning.
class MetricProcessor : public Actor {
 public:
  struct Options {
    std::string coordinator;  ///< The addresses for status.json.
    std::string metrics;
    SharedBoard* board = nullptr;
    Address<Evaluation, Stop> learner;
    Address<Publish> checkpointer;
    Address<Traced> reporter;
    Naming naming;
  };

  MetricProcessor(Mailbox& mailbox, const Run& run, Options options);

  void on(const StateChanged& changed);
  void on(const Began& began);
  void on(const Assigned& assigned);
  void on(const Stepped& stepped);
  void on(const Tallies& tallies);
  void on(const Roster& roster);
  void on(const MembersChanged& changed);
  void on(Spent spent);
  void on(Publish publish);
  void on(const SaveDelayed& delayed);
  void on(const SaveEnded& ended);

  /// The job's, which this actor ends with once it is on disk.
  void on(Outcome outcome);

 private:
  Console& console() const { return environment().console(); }
  SharedBoard::Access board() const { return options_.board->access(); }
  void mark(std::string kind, std::string text);
  void note_damage(DamageCount& count, std::int64_t tried, std::span<const SampleFault> damaged);
  void recall_mistakes();
  void keep_mistakes(const Evaluation& evaluation, const Tally& tally);
  void flush_log();
  void write_status(Disk::Survives survives = Disk::Survives::process);
  void tolerate(const std::function<void()>& writing);

  const Run& run_;
  Options options_;
  Log log_;
  Status status_;
  Progress progress_;
  BestScore best_;
  double peak_flops_ = 0;
  DamageCount train_damage_;
  DamageCount valid_damage_;
  bool begun_ = false;
  bool has_missed_prompts_ = false;
  std::string assignment_;
  std::size_t spans_ = 0;
  bool status_due_ = false;
  bool marked_unsaved_ = false;
  Time next_word_on_speed_;
  Time next_disk_warning_;
};

}  // namespace troupe::actors
