#include "troupe/rl/detail/evaluator.hpp"

#include "troupe/train/acting.hpp"

namespace troupe::detail {

Evaluator::Evaluator(const Policy& policy, const Inference& weights, GuardedThread& thread, std::int64_t at_once)
    : policy_(policy),
      thread_(thread),
      at_once_(at_once),
      act_(weights, at_once, std::array{policy.observations({at_once})},
           [&](std::span<const Tensor> given) { return policy.actions(given[0]); }) {}

Tally Evaluator::play(Range numbers, const std::function<void(Episodes&)>& watch) try {
  using Stage = Episodes::Place::Stage;
  constexpr std::uint64_t first_seed = std::uint64_t{1} << 31;
  Episodes episodes(policy_.world, thread_, at_once_);
  double total = 0;
  double steps = 0;
  for (std::int64_t first = numbers.begin; first < numbers.end; first += at_once_) {
    const auto places = episodes.places().first(std::min(at_once_, numbers.end - first));
    for (std::int64_t i = 0; i < std::ssize(places); ++i) episodes.schedule(i, first_seed + first + i);
    episodes.reset();
    watch(episodes);
    for (std::uint64_t time = 0; std::ranges::count(places, Stage::open, &Episodes::Place::stage) > 0; ++time) {
      std::ranges::copy(episodes.observations(), act_.argument(0).begin());
      std::ranges::copy(act_({time, static_cast<std::uint64_t>(first)}), episodes.actions().begin());
      episodes.step();
      watch(episodes);
    }
    for (const Episodes::Place& place : places) {
      total += place.episode.total;
      steps += static_cast<double>(place.episode.steps);
    }
  }
  return {numbers.size(), {{"return", {total}}, {"episode_length", {steps}}}};
} catch (const ExperienceError& error) {
  throw ExperienceError(std::string("in evaluation, ") + error.what());
}

}  // namespace troupe::detail
