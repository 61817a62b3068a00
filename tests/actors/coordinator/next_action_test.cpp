#include "actors/coordinator/next_action.hpp"

#include <gmock/gmock.h>

namespace troupe::actors {
namespace {

TEST(NextAction, IsNothingWhileWorkersAreAnswering) {
  for (const Phase phase : {Phase::halting, Phase::evaluating}) {
    EXPECT_EQ(next_action({.phase = phase, .has_newcomers = true, .save_due = true}), Action::wait);
  }
}

TEST(NextAction, AtAStopSavesThenWaitsThenEnds) {
  const LearnerState::WhileHalted stopping{.stopping = true, .needs_handover = true, .needs_save = true};
  EXPECT_EQ(next_action({.save_due = true, .halted = stopping}), Action::save);
  EXPECT_EQ(next_action({.saving = true, .halted = stopping}), Action::wait);
  EXPECT_EQ(next_action({.halted = stopping}), Action::end_early);
}

TEST(NextAction, LetsLeaversGoOnlyOnceOthersHoldTheirShards) {
  EXPECT_EQ(next_action({.halted = {.has_leavers = true, .needs_handover = true}}), Action::form);
  EXPECT_EQ(next_action({.phase = Phase::training, .training = {.between_steps = true, .handed_over = true}}),
            Action::halt);
  EXPECT_EQ(next_action({.halted = {.has_leavers = true}}), Action::release_leavers);
}

TEST(NextAction, FormsAGroupOnlyWithEnoughWorkersAndAVerifiedCheckpoint) {
  EXPECT_EQ(next_action({.halted = {.short_of_workers = true, .needs_checkpoint = true}}), Action::wait_for_workers);
  EXPECT_EQ(next_action({.halted = {.needs_checkpoint = true}}), Action::load_checkpoint);
  EXPECT_EQ(next_action({}), Action::form);
}

TEST(NextAction, AtAPauseEvaluatesThenSavesThenGoesOnDuringTheSave) {
  LearnerState state{
      .phase = Phase::training, .save_due = true, .training = {.owes_evaluation = true, .needs_steps = true}};
  EXPECT_EQ(next_action(state), Action::evaluate);
  state.training.owes_evaluation = false;
  EXPECT_EQ(next_action(state), Action::save);
  state.saving = true;
  EXPECT_EQ(next_action(state), Action::wait) << "the last save is still under way";
  state.save_due = false;
  EXPECT_EQ(next_action(state), Action::assign);
}

TEST(NextAction, LetsANewcomerInOnlyBetweenSteps) {
  EXPECT_EQ(next_action({.phase = Phase::training, .has_newcomers = true}), Action::wait);
  EXPECT_EQ(next_action({.phase = Phase::training, .has_newcomers = true, .training = {.between_steps = true}}),
            Action::halt);
}

}  // namespace
}  // namespace troupe::actors
