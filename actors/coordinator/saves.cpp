#include "actors/coordinator/saves.hpp"

#include <algorithm>

namespace troupe::actors {
namespace {

constexpr std::chrono::seconds longest_pause_between_tries{10};

}  // namespace

Saves::Saves(Environment& environment, const Run& run, ToCheckpointer checkpointer, ToLog log)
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
  const bool is_time = owed_ || (period != nullptr && environment_.now() >= last_save_ + *period);
  return is_time && !busy() && step > newest();
}

std::string Saves::begin(Occasion occasion, Step step, std::vector<MemberId> senders) {
  if (occasion != Occasion::clock) tried_ = {step, occasion};
  save_ = {environment_.secret(), std::move(senders), occasion};
  loaded_.reset();
  checkpointer_.send(Expect{save_->name, save_->senders});
  return save_->name;
}

void Saves::snapped(Step step, const std::optional<Evaluation>& evaluation,
                    std::optional<StoppingState> stopping_state) {
  save_.value().step = step;
  const bool evaluated = evaluation && evaluation->step == step;
  log_.send(Publish{.name = save_->name,
                    .step = step,
                    .scores = evaluated ? evaluation->scores : Scores(),
                    .stopping_state = std::move(stopping_state),
                    .final = save_->occasion == Occasion::end});
}

std::optional<Saves::Occasion> Saves::ended(const SaveEnded& ended) {
  if (!save_ || save_->name != ended.name) return std::nullopt;
  const Save save = *std::exchange(save_, {});
  inventory_ = ended.inventory;
  last_fault_ = ended.fault;
  if (ended.refused && delay(save, ended.fault)) return std::nullopt;
  refused_at_.reset();
  log_.send(ended);
  owed_ = save.abandoned && !ended.fault.empty() && !ended.refused;
  if (owed_) {  // Other workers may still have the state.
    allow_another_try();
    return std::nullopt;
  }
  last_save_ = environment_.now();
  return save.occasion;
}

bool Saves::delay(const Save& save, const std::string& fault) {
  if (save.occasion != Occasion::best && save.occasion != Occasion::end && save.occasion != Occasion::rescue)
    return false;
  if (!refused_at_) {
    refused_at_ = environment_.now();
    log_.send(SaveDelayed{fault});
  }
  const Duration waited = environment_.now() - *refused_at_;
  const Duration left = run_.deadlines().patience - waited;
  if (left <= Duration()) return false;
  retry_at_ = environment_.now() + std::min<Duration>({waited / 4, longest_pause_between_tries, left});
  allow_another_try();
  return true;
}

bool Saves::end_delay() {
  if (!retry_at_ || environment_.now() < *retry_at_) return false;
  retry_at_.reset();
  return true;
}

void Saves::halted() {
  if (!awaits_snapshot()) return;
  checkpointer_.send(Cancel{std::exchange(save_, {})->name});
  allow_another_try();
}

void Saves::member_left(MemberId member) {
  if (!comes_from(member) || awaits_snapshot()) return;
  save_->abandoned = true;
  checkpointer_.send(Abandon{save_->name, member});
}

void Saves::rewound() {
  refused_at_.reset();
  allow_another_try();
}

void Saves::forget() {
  inventory_ = {};
  loaded_.reset();
  allow_another_try();
}

void Saves::load(int readers) {
  if (!std::exchange(loading_, true)) checkpointer_.send(Load{readers});
}

void Saves::loaded(const Loaded& loaded) {
  loading_ = false;
  if (busy()) return;  // A newer one is on its way.
  loaded_ = loaded.name;
  inventory_ = loaded.inventory;
}

}  // namespace troupe::actors
