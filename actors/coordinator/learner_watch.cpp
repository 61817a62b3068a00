// The learner's deadlines, and what it does about a group that makes no progress.

#include <fmt/format.h>

#include <algorithm>

#include "actors/coordinator/learner.hpp"

namespace troupe::actors {

void Learner::tick() {
  const Deadlines deadlines = run_.deadlines();
  const Quorum& quorum = options_.quorum;
  if (stopping_ || !members_.empty()) gathered_for_ += deadlines.tick();
  if (gathering_ && gathered_for_ > (quorum.local ? deadlines.stuck_after : deadlines.dead_after)) {
    gathering_ = false;
    regroup();
  }

  const bool short_handed = short_of_workers() && !(gathering_ && quorum.local);
  short_handed_for_ = short_handed ? short_handed_for_ + deadlines.tick() : Duration();
  if (short_handed_for_ > deadlines.patience) {
    const std::string lack = staying() < quorum.min_workers
                                 ? fmt::format("had {} of the {} workers needed", staying(), quorum.min_workers)
                                 : fmt::format("had {} workers, too few to hold the model,", staying());
    on(Stop{fmt::format("{} for {:g} s", lack, to_seconds(deadlines.patience))});
  }
  if (saves_.end_delay()) advance();

  still_for_ = awaits_workers() ? still_for_ + deadlines.tick() : Duration();
  if (still_for_ > deadlines.stuck_after) break_up_stall();
}

void Learner::break_up_stall() {
  std::vector<MemberId> stuck;
  for (const MemberId id : group_.ranks) {
    const Member& member = members_.at(id);
    if (!member.report || member.heartbeat.working) stuck.push_back(id);
  }
  // When all seem stuck, some may only be held up by a collective that waits for the others. Aborting it tells.
  const bool all_alike = stuck.empty() || (size() > 1 && std::ssize(stuck) == size() && formed());
  if (all_alike) return retry_or_expel();
  const std::string reason = fmt::format("was stuck for {:g} s", to_seconds(run_.deadlines().stuck_after));
  for (const MemberId id : stuck) expel(id, reason);
  regroup();
}

void Learner::hear(const Member& member, const Broken& broken) {
  group_.complaints.push_back({member.rank, broken.peer, broken.cause});
  if (!retried_) return retry_or_expel();
  if (group_.complaints.size() > 1) return;
  after(run_.deadlines().tick(), [this, generation = generation_] {  // To hear the other complaints, or of a death.
    if (generation == generation_) retry_or_expel();
  });
}

void Learner::hear(const Member& /*member*/, const Faulted& faulted) {
  if (faulted.doubtful && !retried_) return retry_or_expel();
  on(Stop{faulted.cause, Outcome::Code::failed});
}

void Learner::retry_or_expel() {
  recovering_ = true;
  if (std::exchange(retried_, true)) {
    std::vector<std::int64_t> seniority(group_.ranks.size());
    std::ranges::transform(group_.ranks, seniority.begin(), [](MemberId id) { return static_cast<std::int64_t>(id); });
    const Decision<int> suspect = choose_suspect(group_.complaints, seniority, group_.holders);
    expel(group_.ranks.at(suspect.value), suspect.reason);
  }
  regroup();
}

void Learner::expel(MemberId id, const std::string& reason) {
  options_.membership.send(Expel{id, reason});
  remove(id);
}

void Learner::remove(MemberId id) {
  if (members_.extract(id).mapped().rank >= 0) {
    recovering_ = !gathering_;
    retried_ = false;
  }
  saves_.member_left(id);
}

bool Learner::awaits_workers() const {
  const bool busy = formed() && (group_.assigned > step_ || group_.phase != Phase::training);
  return busy || awaits_reports() || saves_.awaits_snapshot();
}

}  // namespace troupe::actors
