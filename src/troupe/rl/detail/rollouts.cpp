#include "troupe/rl/detail/rollouts.hpp"

#include <utility>

namespace troupe::detail {

Rollouts::Rollouts(const Policy& policy, const Inference& weights, std::uint64_t seed, GuardedThread& thread,
                   Experience& experience)
    : policy_(policy), weights_(weights), seed_(seed), thread_(thread), experience_(experience) {}

void Rollouts::begin(std::int64_t turn, Range groups, std::int64_t version) {
  const Range kept = std::exchange(version_, version) == version ? overlap(committed_, groups) : Range();
  std::erase_if(live_, [&](const auto& group) { return group.first < kept.begin || group.first >= kept.end; });
  committed_ = {};
  turn_ = turn;
  groups_ = groups;
  group_ = groups.begin;
  steps_ = annotated_ = 0;
}

bool Rollouts::advance() {
  if (group_ == groups_.end) return true;
  const std::int64_t length = policy_.layout.turns.time_of(turn_).size();
  if (steps_ < length) {
    Episodes& episodes = resume_group();
    step(episodes);
    if (++steps_ == length) save(episodes);
  } else {
    annotate();
  }
  if (steps_ < length || (policy_.layout.notes > 0 && annotated_ < length * environments().size())) return false;
  steps_ = annotated_ = 0;
  return ++group_ == groups_.end;
}

Episodes& Rollouts::resume_group() {
  const auto [found, is_new] = live_.try_emplace(group_, policy_.world, thread_, environments().size());
  Episodes& episodes = found->second;
  if (!is_new) return episodes;
  const std::size_t state_bytes = policy_.world.state_bytes;
  for (std::int64_t i = 0; Episodes::Place& place : episodes.places()) {
    const std::span<const std::byte> entry = experience_.entry(environments().begin + i);
    std::memcpy(&place.episode, entry.data(), sizeof(Episode));
    std::ranges::copy(entry.subspan(sizeof(Episode), state_bytes), episodes.states().begin() + (i++ * state_bytes));
    if (place.episode.number > 0 && state_bytes > 0) place.stage = Episodes::Place::Stage::open;
  }
  episodes.load();
  restart_ended(episodes);
  return episodes;
}

/// Seeds have 31 bits, which any simulator takes and a person can type. Those of evaluation lie above them.
void Rollouts::restart_ended(Episodes& episodes) const {
  const std::uint64_t key = derive(seed_, "episodes");
  for (std::int64_t i = 0; i < std::ssize(episodes.places()); ++i) {
    const Episodes::Place& place = episodes.places()[i];
    if (place.stage != Episodes::Place::Stage::ended) continue;
    episodes.schedule(i, derive(derive(key, environments().begin + i), place.episode.number) >> 33);
  }
  episodes.reset();
}

void Rollouts::choose_actions(Episodes& episodes) {
  const Turns& turns = policy_.layout.turns;
  const std::int64_t time = turns.time_of(turn_).begin + steps_;
  const std::uint64_t key = derive(derive(seed_, "acting"), time);
  const Range own = environments();
  if (turns.is_warmup(turn_)) {
    const rl::Actions& space = policy_.world.spaces.actions;
    for (std::int64_t i = own.begin * space.width(); float& action : episodes.actions()) {
      rl::Random random(derive(key, i++));
      action = space.is_discrete() ? static_cast<float>(random.below(space.count))
                                   : static_cast<float>(random.uniform(-1, 1));
    }
    return;
  }
  auto explorer = explorers_.find(own.size());
  if (explorer == explorers_.end()) {
    const std::array types{policy_.observations({own.size()}), TensorType{DType::f32, {}}};
    const auto explore = [&](std::span<const Tensor> given) { return policy_.actions(given[0], given[1]); };
    explorer = explorers_.try_emplace(own.size(), weights_, own.size(), types, explore).first;
  }
  CompiledFunction& explore = explorer->second;
  const auto environment_steps = static_cast<float>(time * turns.schedule.environments);
  std::ranges::copy(episodes.observations(), explore.argument(0).begin());
  std::memcpy(explore.argument(1).data(), &environment_steps, sizeof(float));
  std::ranges::copy(explore({key, static_cast<std::uint64_t>(own.begin)}), episodes.actions().begin());
}

void Rollouts::step(Episodes& episodes) {
  const ExperienceLayout& layout = policy_.layout;
  const Range own = environments();
  const std::size_t seen_bytes = layout.observation_bytes;
  const std::byte* const seen = episodes.observations().data();
  for (std::int64_t i = 0; i < own.size(); ++i)
    std::memcpy(experience_.new_row(steps_, own.begin + i) + layout.float_bytes(), seen + (i * seen_bytes), seen_bytes);

  choose_actions(episodes);
  episodes.step();

  const float* const actions = episodes.actions().data();
  for (std::int64_t i = 0; const auto& [episode, stage, feedback] : episodes.places()) {
    std::byte* const row = experience_.new_row(steps_, own.begin + i);
    const Experience::Head head{static_cast<float>(feedback.reward), feedback.terminated ? 1.0F : 0.0F,
                                feedback.truncated ? 1.0F : 0.0F, static_cast<float>(episode.total),
                                static_cast<float>(episode.steps)};
    std::memcpy(row, &head, sizeof head);
    std::memcpy(row + sizeof head, actions + (i * layout.action_width), layout.action_width * sizeof(float));
    std::memcpy(row + layout.float_bytes() + seen_bytes, seen + (i * seen_bytes), seen_bytes);
    ++i;
  }
  restart_ended(episodes);
}

void Rollouts::save(Episodes& episodes) {
  const std::size_t state_bytes = policy_.world.state_bytes;
  std::ranges::fill(episodes.states(), std::byte{0});  // An environment need not fill all its room.
  if (state_bytes > 0) episodes.save();
  for (std::int64_t i = 0; const Episodes::Place& place : episodes.places()) {
    std::byte* const entry = experience_.new_entry(environments().begin + i);
    std::memcpy(entry, &place.episode, sizeof(Episode));
    std::ranges::copy(episodes.states().subspan(i++ * state_bytes, state_bytes), entry + sizeof(Episode));
  }
}

std::int64_t Rollouts::annotated_at_once(const Turns& turns) {
  return std::min<std::int64_t>({turns.batch, turns.group * turns.schedule.rollout, 256});
}

/// A short last batch is filled up with its own first row.
void Rollouts::annotate() {
  const ExperienceLayout& layout = policy_.layout;
  const std::int64_t at_once = annotated_at_once(layout.turns);
  if (!annotator_) {
    const std::array types{policy_.observations({at_once, 2}), TensorType{DType::f32, {at_once, layout.floats()}}};
    annotator_.emplace(weights_, at_once, types,
                       [&](std::span<const Tensor> given) { return policy_.notes({given[0], given[1]}); });
  }
  const Range own = environments();
  const std::int64_t count = std::min(at_once, (steps_ * own.size()) - annotated_);
  const auto row = [&](std::int64_t i) {
    const auto [environment, step] = std::div(annotated_ + (i < count ? i : 0), steps_);
    return experience_.new_row(step, own.begin + environment);
  };
  const std::size_t note_bytes = layout.notes * sizeof(float);
  const std::size_t before_notes = layout.float_bytes() - note_bytes;
  std::byte* const inputs = annotator_->argument(0).data();
  std::byte* const targets = annotator_->argument(1).data();
  for (std::int64_t i = 0; i < at_once; ++i) {
    std::byte* const from = row(i);
    std::memset(from + before_notes, 0, note_bytes);
    std::memcpy(targets + (i * layout.float_bytes()), from, layout.float_bytes());
    std::memcpy(inputs + (i * 2 * layout.observation_bytes), from + layout.float_bytes(), 2 * layout.observation_bytes);
  }
  const std::uint64_t key = derive(derive(derive(seed_, "annotating"), turn_), group_);
  const std::span<const float> notes = (*annotator_)({key, static_cast<std::uint64_t>(annotated_)});
  for (std::int64_t i = 0; i < count; ++i) std::memcpy(row(i) + before_notes, &notes[i * layout.notes], note_bytes);
  annotated_ += count;
}

}  // namespace troupe::detail
