#include "troupe/rl/task.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "troupe/core/detail/duration.hpp"
#include "troupe/core/detail/hash.hpp"
#include "troupe/core/detail/keys.hpp"
#include "troupe/rl/detail/animation.hpp"
#include "troupe/rl/detail/environment_collector.hpp"
#include "troupe/train/detail/traced_task.hpp"

namespace troupe::rl {
namespace {

using detail::Policy;
using detail::Turns;
using detail::World;

/// Stands for samples that a collector makes.
class Uncollected final : public data::Dataset {
 public:
  Uncollected(std::int64_t size, std::uint64_t fingerprint) : size_(size), fingerprint_(fingerprint) {}

  std::int64_t size() const override { return size_; }
  std::uint64_t fingerprint() const override { return fingerprint_; }
  data::Sample sample(std::int64_t /*index*/) const override {
    throw InputError("this job collects its samples as it trains; `troupe eval --episode` shows an episode");
  }

 private:
  std::int64_t size_;
  std::uint64_t fingerprint_;
};

void check_spaces(const Spaces& spaces) {
  const auto& [dtype, shape] = spaces.observation;
  const bool has_a_kind = (dtype == DType::f32 && shape.size() == 1) || (dtype == DType::u8 && shape.size() == 3);
  if (!has_a_kind || !std::ranges::all_of(shape, detail::is_size) || !detail::is_size(element_count(shape))) {
    throw InputError(
        fmt::format("the environment's observation is {}, expected rl::values or rl::image with 1 to 16777216 elements",
                    to_string(spaces.observation)));
  }
  const auto& [count, low, high] = spaces.actions;
  const auto is_range = [](float from, float to) { return from < to && std::isfinite(to - from); };
  if (low.empty() && high.empty() ? !detail::is_size(count) : count != 0 || !std::ranges::equal(low, high, is_range)) {
    throw InputError(
        fmt::format("the environment's actions have {} choices and the bounds {} and {}; expected at least one "
                    "choice, or else a finite lower bound below a finite upper one for each value",
                    count, low, high));
  }
  if (spaces.max_steps < 1)
    throw InputError(fmt::format("the environment's max_steps is {}, expected at least 1", spaces.max_steps));
}

World read_world(const Config& config, EnvironmentFactory make) {
  const std::unique_ptr<Environment> example = make();
  if (!example) throw InputError("the task's function for environments has made none");
  World world{std::move(make), example->spaces(), example->state_bytes(),
              detail::read_duration(config, "rl.timeout", std::chrono::minutes(1))};
  check_spaces(world.spaces);
  if (world.state_bytes > std::size_t{1} << 32)
    throw InputError(fmt::format("the environment's state_bytes is {}, expected at most 4 GiB", world.state_bytes));
  world.spaces.max_steps = config.get("data.max_steps", world.spaces.max_steps);
  config.require(world.spaces.max_steps >= 1, "data.max_steps", "at least 1");
  return world;
}

Turns read_turns(const Setup& setup, const Schedule& usual) {
  const Config& config = setup.config;
  Turns turns{{.environments = detail::read_size(config, "rl.environments", usual.environments),
               .rollout = detail::read_size(config, "rl.rollout", usual.rollout)},
              config.get<std::int64_t>("train.batch")};
  Schedule& schedule = turns.schedule;
  const std::int64_t rollout = schedule.environments * schedule.rollout;
  config.require(rollout <= 1'000'000'000, "rl.rollout", "at most 1000000000 steps in all of rl.environments");
  turns.group =
      detail::read_size(config, "rl.acting_batch",
                        std::min(schedule.environments, std::max<std::int64_t>(8, (schedule.environments + 7) / 8)));
  config.require(turns.group <= schedule.environments, "rl.acting_batch",
                 fmt::format("at most rl.environments, which is {}", schedule.environments));
  if (usual.is_on_policy()) {
    schedule.epochs = setup.count("epochs", usual.epochs);
    config.require(turns.batch >= 1 && rollout % turns.batch == 0, "train.batch",
                   fmt::format("a divisor of {}, which is rl.environments times rl.rollout", rollout));
    return turns;
  }
  schedule.updates = setup.count("updates", usual.updates);
  schedule.warmup = setup.count("warmup", usual.warmup, 0);
  const std::int64_t first = turns.transitions_of(0).size();
  schedule.buffer = setup.count("buffer", std::max(usual.buffer, first));
  config.require(schedule.buffer >= first, "rl.buffer",
                 fmt::format("at least {}, to hold the warm-up and a rollout", first));
  return turns;
}

/// As many whole turns as `rl.environment_steps` has room for. `train.steps` wins over that, as over epochs.
std::int64_t read_steps(const Config& config, const Turns& turns) {
  constexpr std::string_view key = "rl.environment_steps";
  config.require(config.get("train.epochs", 1) == 1, "train.epochs",
                 "no value: rl.environment_steps says how long the job is, and rl.epochs how often PPO uses a rollout");
  const auto steps = config.find<std::int64_t>("train.steps");
  const std::int64_t most = std::numeric_limits<std::int64_t>::max() / 2 / turns.batch;
  if (steps) {
    config.find<std::int64_t>(key);
    config.require(*steps <= most, "train.steps", fmt::format("at most {}", most));
    return *steps;
  }
  const auto wanted = config.get<std::int64_t>(key);
  const std::int64_t first = turns.transitions_of(0).size();
  config.require(wanted >= first, key, fmt::format("at least {}, for the first rollout", first));
  const std::int64_t count = 1 + ((wanted - first) / turns.transitions_of(1).size());
  config.require(count <= std::min(most, Job::most_steps) / turns.steps_a_turn(), key, "fewer, for a job that can end");
  return count * turns.steps_a_turn();
}

std::string describe_spaces(const Spaces& spaces) {
  const auto& [count, low, high] = spaces.actions;
  return fmt::format("observations {}, and {}", to_string(spaces.observation),
                     count > 0 ? fmt::format("{} actions", count) : fmt::format("actions from {} to {}", low, high));
}

Policy read_policy(const Config& config, World world, const TaskOptions& options) {
  struct Kind {
    std::string_view name;
    std::unique_ptr<Algorithm> (*make)(const Setup&);
  };
  static constexpr Kind kinds[] = {{"ppo", ppo}, {"dqn", dqn}, {"sac", sac}};
  const Setup setup{config, world.spaces, options.encoder};
  Policy policy{options.algorithm ? options.algorithm(setup)
                                  : detail::read_row(config, "rl.algorithm", kinds).make(setup)};
  const Algorithm::Options& usual = policy.algorithm->options();
  const TensorType& observation = world.spaces.observation;
  const bool has_values = observation.dtype == DType::f32;
  const bool normalizes = config.get("rl.normalize", has_values && usual.normalize);
  config.require(has_values || !normalizes, "rl.normalize", "false, since images are only scaled");
  if (normalizes) policy.normalizer.emplace(*policy.algorithm, observation.size());
  policy.layout = {read_turns(setup, usual.schedule),
                   world.spaces.actions.width(),
                   usual.notes,
                   observation.bytes(),
                   world.state_bytes,
                   normalizes ? observation.size() : 0};
  policy.world = std::move(world);
  return policy;
}

detail::Collection collection_of(const Policy& policy, std::int64_t steps, std::int64_t episodes) {
  const Turns& turns = policy.layout.turns;
  const std::int64_t environments = turns.schedule.environments;
  // A simulator is taken to be as large as its state, of which each has a copy beside it.
  const std::size_t each = (2 * policy.layout.entry_bytes()) + policy.layout.observation_bytes;
  const std::size_t order_bytes = turns.schedule.is_on_policy() ? turns.capacity() * sizeof(std::int64_t) : 0;
  const std::size_t host_bytes =
      (environments * (policy.layout.rollout_bytes_each(0) + each)) + (turns.evaluated_at_once() * each) + order_bytes;
  const std::string summary =
      fmt::format("{} steps in {} environment{}, and {} episodes to evaluate on; {}{}",
                  turns.transitions_of(turns.turn_of({steps})).end, environments, environments == 1 ? "" : "s",
                  episodes, describe_spaces(policy.world.spaces),
                  policy.world.state_bytes > 0
                      ? ""
                      : "; the environment cannot save itself, so open episodes begin anew when workers change");
  return {.make = std::bind_front(detail::make_environment_collector, policy),
          .input = policy.observations({policy.observations_a_sample()}),
          .target = {DType::f32, {policy.layout.floats()}},
          .state = policy.layout.tensors(),
          .metrics = {{"return", true}, {"episode_length", true}},
          .figures = {"return", "episode_length", "environment_steps"},
          .summary = summary,
          .held_out = "episodes",
          .environment_steps = static_cast<double>(turns.transitions_of(1).size()) /
                               static_cast<double>(turns.steps_a_turn()) / static_cast<double>(turns.batch),
          .advice = turns.schedule.is_on_policy() ? "lower rl.rollout or rl.environments" : "lower rl.buffer",
          .write_episode = std::bind_front(detail::write_episode, policy),
          .needs = [host_bytes](const Job& /*job*/) { return detail::Collection::Needs{.host = host_bytes}; }};
}

}  // namespace

Task task(const Config& config, EnvironmentFactory environments, const TaskOptions& options) {
  config.choice("data.kind", {"environment"}, "environment");
  // A target network follows weights that are f32, and weight decay has no place in these algorithms.
  config.require(config.find<std::string>("optimizer.precision").value_or("f32") == "f32", "optimizer.precision",
                 R"("f32" in a job with environments)");
  config.get<std::string>("optimizer.kind", "adam");

  const Policy policy = read_policy(config, read_world(config, std::move(environments)), options);
  config.get("optimizer.lr", policy.algorithm->options().learning_rate);
  if (policy.algorithm->options().anneals) config.get<std::string>("schedule.kind", "linear");
  const std::int64_t steps = read_steps(config, policy.layout.turns);
  const std::int64_t episodes = config.get("eval.episodes", 100);
  config.require(episodes >= 0 && episodes <= 1'000'000, "eval.episodes", "a number from 0 to 1000000");

  const std::uint64_t fingerprint = detail::derive(0, describe_spaces(policy.world.spaces));
  const data::Splits data{std::make_shared<Uncollected>(steps * policy.layout.turns.batch, fingerprint),
                          std::make_shared<Uncollected>(episodes, 0)};
  const Task traced(nn::Module(*policy.algorithm), data,
                    [policy](const nn::Module& /*model*/, const Batch& batch) { return policy.loss(batch); });
  return detail::TracedTask::with_collection(traced, collection_of(policy, steps, episodes));
}

}  // namespace troupe::rl
