#include "actors/coordinator/next_action.hpp"

namespace troupe::actors {
namespace {

Action while_halted(const LearnerState& state) {
  const LearnerState::WhileHalted& halted = state.halted;
  if (state.has_newcomers) return Action::halt;
  if (state.scoring || halted.expects_workers) return Action::wait;
  if (halted.needs_handover && !halted.stopping && !halted.short_of_workers) return Action::form;
  if (state.saving && halted.needs_save) return Action::wait;
  if (state.save_due && !state.saving) return Action::save;
  if (halted.stopping) return Action::end_early;
  if (halted.has_leavers) return Action::release_leavers;
  if (halted.short_of_workers) return Action::wait_for_workers;
  return halted.needs_checkpoint ? Action::load_checkpoint : Action::form;
}

Action while_training(const LearnerState& state) {
  const LearnerState::WhileTraining& training = state.training;
  if (state.scoring) return Action::wait;
  if ((state.has_newcomers || training.handed_over) && training.between_steps) return Action::halt;
  if (training.owes_evaluation) return Action::evaluate;
  if (state.save_due) return state.saving ? Action::wait : Action::save;
  return training.needs_steps && !training.may_not_go_on ? Action::assign : Action::wait;
}

}  // namespace

Action next_action(const LearnerState& state) {
  if (state.phase == Phase::halted) return while_halted(state);
  return state.phase == Phase::training ? while_training(state) : Action::wait;
}

}  // namespace troupe::actors
