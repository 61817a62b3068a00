#pragma once

// What the learner does next, as a pure function of what it knows. docs/failures.md tells the same in words.

#include <cstdint>

namespace troupe::actors {

enum class Phase : std::uint8_t {
  halting,  ///< A generation has begun, and some members have yet to report what they hold.
  halted,   ///< All have reported.
  training,
  evaluating,
};

struct LearnerState {
  Phase phase = Phase::halted;
  bool has_newcomers = false;  ///< Workers wait to be let in.
  bool scoring = false;        ///< An evaluation is on its way into the log.
  bool saving = false;
  bool save_due = false;

  struct WhileHalted {
    bool expects_workers = false;  ///< The first workers, or those of an earlier coordinator, may still come.
    bool stopping = false;
    bool short_of_workers = false;  ///< Or of the memory that they bring.
    bool has_leavers = false;
    bool needs_handover = false;    ///< Only leavers have some shard, and it is in no checkpoint.
    bool needs_save = false;        ///< Nothing else may happen until the save that is under way has ended.
    bool needs_checkpoint = false;  ///< The state is to come from a checkpoint that has not been checked yet.
  } halted;

  struct WhileTraining {
    bool between_steps = false;  ///< A new generation would lose no work.
    bool handed_over = false;    ///< Leavers have stayed for a step, so the others now hold their shards.
    bool owes_evaluation = false;
    bool may_not_go_on = false;  ///< The job is at its end, or waits until its best weights are saved.
    bool needs_steps = false;    ///< The workers will soon run out of assigned ones.
  } training;
};

enum class Action : std::uint8_t {
  wait,
  halt,
  save,
  end_early,
  release_leavers,
  wait_for_workers,
  load_checkpoint,
  form,
  evaluate,
  assign,
};

Action next_action(const LearnerState& state);

}  // namespace troupe::actors
