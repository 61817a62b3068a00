#include "troupe/rl/detail/episodes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "troupe/train/acting.hpp"

namespace troupe::detail {

/// All that the environments' thread touches.
struct Episodes::Shared {
  World world;
  std::size_t observation_bytes;
  std::vector<std::unique_ptr<rl::Environment>> environments;
  std::vector<Place> places;
  std::vector<std::byte> observations;
  std::vector<float> actions;
  std::vector<std::byte> states;
  std::vector<float> scaled;
  HostTensor picture;

  Shared(const World& world, std::int64_t count)
      : world(world),
        observation_bytes(world.spaces.observation.bytes()),
        environments(count),
        places(count),
        observations(count * observation_bytes),
        actions(count * world.spaces.actions.width()),
        states(count * world.state_bytes),
        scaled(world.spaces.actions.low.size()) {}

  rl::Environment& environment(std::int64_t i) {
    if (!environments[i]) environments[i] = world.make();
    return *environments[i];
  }

  std::span<std::byte> state(std::int64_t i) {
    return std::span(states).subspan(i * world.state_bytes, world.state_bytes);
  }

  void observe(std::int64_t i) {
    std::byte* const row = &observations[i * observation_bytes];
    if (world.spaces.observation.dtype == DType::u8)
      return environment(i).observe({.pixels = {reinterpret_cast<std::uint8_t*>(row), observation_bytes}});
    const std::span values(reinterpret_cast<float*>(row), observation_bytes / sizeof(float));
    environment(i).observe({values});
    const auto odd = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
    if (odd != values.end()) throw Error(fmt::format("value {} of its observation is {}", odd - values.begin(), *odd));
  }

  rl::Action action(std::int64_t i) {
    const auto& [count, low, high] = world.spaces.actions;
    if (count > 0) return {static_cast<int>(actions[i])};
    for (std::size_t k = 0; k < scaled.size(); ++k) {
      const float value = actions[(i * scaled.size()) + k];
      scaled[k] = std::lerp(low[k], high[k], (std::clamp(value, -1.0F, 1.0F) + 1) / 2);
    }
    return {.values = scaled};
  }

  void reset(std::int64_t i) {
    environment(i).reset(places[i].episode.seed);
    observe(i);
    places[i].stage = Place::Stage::open;
  }

  void step(std::int64_t i) {
    const rl::Feedback given = environment(i).step(action(i));
    if (!std::isfinite(static_cast<float>(given.reward))) throw Error(fmt::format("its reward is {}", given.reward));
    observe(i);
    auto& [episode, stage, feedback] = places[i];
    episode.total += given.reward;
    const bool is_cut = ++episode.steps >= world.spaces.max_steps || given.truncated;
    feedback = {given.reward, given.terminated, is_cut && !given.terminated};
    if (is_cut || given.terminated) stage = Place::Stage::ended;
  }

  void save(std::int64_t i) { environment(i).save(state(i)); }

  void load(std::int64_t i) {
    environment(i).load(state(i));
    observe(i);
  }

  void render(std::int64_t i) { picture = environment(i).render(); }
};

Episodes::Episodes(const World& world, GuardedThread& thread, std::int64_t count)
    : thread_(thread), shared_(std::make_shared<Shared>(world, count)) {}

// They end on the thread that made them, unless that may still be inside one.
Episodes::~Episodes() {
  if (has_failed_) return;
  thread_.for_each(std::ssize(places()), [shared = shared_](std::int64_t i) { shared->environments[i].reset(); });
}

std::span<Episodes::Place> Episodes::places() const { return shared_->places; }
std::span<const std::byte> Episodes::observations() const { return shared_->observations; }
std::span<float> Episodes::actions() const { return shared_->actions; }
std::span<std::byte> Episodes::states() const { return shared_->states; }

void Episodes::schedule(std::int64_t index, std::uint64_t seed) const {
  Place& place = places()[index];
  place = {{place.episode.number + 1, seed}, Place::Stage::due};
}

void Episodes::reset() { for_each(Place::Stage::due, "in reset", &Shared::reset); }

void Episodes::step() {
  const rl::Actions& space = shared_->world.spaces.actions;
  const auto is_possible = [&](float value) {
    return space.is_discrete() ? value >= 0 && value < static_cast<float>(space.count) : !std::isnan(value);
  };
  if (const auto odd = std::ranges::find_if_not(actions(), is_possible); odd != actions().end()) {
    throw ExperienceError(
        fmt::format("the policy has chosen the action {}, which the environment does not have; if it has diverged, "
                    "lower optimizer.lr",
                    *odd));
  }
  for_each(Place::Stage::open, "", &Shared::step);
}

void Episodes::save() { for_each(Place::Stage::open, "in save", &Shared::save); }
void Episodes::load() { for_each(Place::Stage::open, "in load", &Shared::load); }

HostTensor Episodes::render() {
  for_each(places().front().stage, "in render", &Shared::render);
  return shared_->picture;
}

void Episodes::for_each(Place::Stage stage, std::string_view doing, void (Shared::*call)(std::int64_t)) {
  if (std::ranges::find(places(), stage, &Place::stage) == places().end()) return;
  const auto failure = thread_.for_each(std::ssize(places()), [shared = shared_, stage, call](std::int64_t i) {
    if (shared->places[i].stage == stage) (*shared.*call)(i);
  });
  if (!failure) return;
  has_failed_ = true;
  const Episode& episode = places()[failure->index].episode;
  const std::string when = doing.empty()        ? fmt::format("in step {}", episode.steps + 1)
                           : episode.steps == 0 ? std::string(doing)
                                                : fmt::format("{} after step {}", doing, episode.steps);
  throw ExperienceError(
      fmt::format("the environment, {} of the episode with the seed {}, {}", when, episode.seed, failure->what));
}

}  // namespace troupe::detail
