#include "actors/coordinator/saves.hpp"

namespace troupe::actors {

Saves::Saves(Environment& environment, const Run& run, Address<Expect, Abandon, Load> checkpointer,
             Address<Publish> log)
    : environment_(environment),
      run_(run),
      checkpointer_(std::move(checkpointer)),
      log_(std::move(log)),
      inventory_(run.checkpoints),
      last_save_(environment.now()) {}

std::optional<Saves::Occasion> Saves::due_at_pause(Step step, const std::optional<Evaluation>& evaluation,
                                                   bool ends) const {
  const auto& metric = run_.retention.best;
  const bool best =
      metric && evaluation && evaluation->step == step && beats(evaluation->scores, inventory_.best_score, *metric);
  if (!ends && !best && !(run_.schedule.saves_at(step) && step > newest())) return std::nullopt;
  const Occasion occasion = ends ? Occasion::end : best && run_.job.eval.stopping ? Occasion::best : Occasion::schedule;
  return tried_ == Attempt{step, occasion} ? std::nullopt : std::optional(occasion);
}

bool Saves::due_by_clock(Step step) const {
  const auto* const period = std::get_if<Job::Duration>(&run_.job.checkpoint.every);
  return period != nullptr && !busy() && step > newest() && environment_.now() >= last_save_ + *period;
}

Snapshot Saves::begin(Occasion occasion, Step step, Generation generation, MemberId source) {
  if (occasion != Occasion::clock) tried_ = {step, occasion};
  save_ = {environment_.secret(), source, occasion};
  loaded_.reset();
  checkpointer_.send(Expect{save_->parcel});
  return {generation, save_->parcel};
}

void Saves::snapped(Step step, const std::optional<Evaluation>& evaluation,
                    std::optional<StoppingState> stopping_state) {
  if (!awaits_snapshot()) return;
  save_->step = step;
  const bool evaluated = evaluation && evaluation->step == step;
  const Occasion occasion = save_->occasion;
  log_.send(Publish{.parcel = save_->parcel,
                    .step = step,
                    .scores = evaluated ? evaluation->scores : Scores(),
                    .stopping_state = std::move(stopping_state),
                    .final = occasion == Occasion::end,
                    .vital = occasion == Occasion::best || occasion == Occasion::end || occasion == Occasion::rescue});
}

std::optional<Saves::Occasion> Saves::ended(const SaveEnded& ended) {
  if (!save_ || save_->parcel != ended.parcel) return std::nullopt;
  const Save save = *std::exchange(save_, {});
  inventory_ = ended.inventory;
  last_fault_ = ended.fault;
  if (save.abandoned && !ended.fault.empty()) {  // Another worker may still have the state.
    allow_another_try();
    return std::nullopt;
  }
  last_save_ = environment_.now();
  return save.occasion;
}

void Saves::halted() {
  if (!awaits_snapshot()) return;
  save_.reset();
  allow_another_try();
}

void Saves::member_left(MemberId member) {
  if (!comes_from(member) || awaits_snapshot()) return;
  save_->abandoned = true;
  checkpointer_.send(Abandon{save_->parcel});
}

void Saves::forget() {
  inventory_ = {};
  loaded_.reset();
  allow_another_try();
}

void Saves::load() {
  if (!std::exchange(loading_, true)) checkpointer_.send(Load{});
}

void Saves::loaded(const Loaded& loaded) {
  loading_ = false;
  if (busy()) return;  // A newer one is on its way.
  loaded_ = loaded.parcel;
  inventory_ = loaded.inventory;
}

}  // namespace troupe::actors
