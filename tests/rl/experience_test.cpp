// What lies between an environment and an algorithm.

#include <fmt/format.h>

#include <cmath>
#include <set>
#include <thread>

#include "tests/library/fixtures.hpp"

namespace troupe::testing {
namespace {

/// Shows how many steps its episode has taken, times `scale`, and rewards each with 1.
struct Counter : rl::Simulator<std::int64_t> {
  rl::Spaces its_spaces{rl::values(1), rl::Actions::discrete(2)};
  std::int64_t length = 1;  ///< After which it terminates.
  double scale = 0;
  std::function<void(rl::Action)> on_step = [](rl::Action) {};
  std::function<void(std::uint64_t)> on_reset = [](std::uint64_t) {};

  rl::Spaces spaces() const override { return its_spaces; }
  void observe(rl::Observation seen) const override { seen.set({scale * static_cast<double>(state)}); }

  void reset(std::uint64_t seed) override {
    on_reset(seed);
    state = 0;
  }

  rl::Feedback step(rl::Action action) override {
    on_step(action);
    return {1, ++state == length};
  }
};

/// A user's algorithm, which reports what it is given.
struct Witness final : rl::Algorithm {
  nn::Parameter weight{*this, "weight", {1}, nn::Init::constant(1)};

  explicit Witness(const rl::Schedule& schedule) : Algorithm({schedule}) {}

  Tensor explore(const Tensor& observations, const Tensor& /*environment_steps*/) const override {
    return act(observations);
  }
  Tensor act(const Tensor& observations) const override { return argmax(observations, 1); }

  Output loss(const rl::Transitions& batch) const override {
    const Tensor& seen = batch.observations;
    const Tensor next = batch.next_observations.defined() ? batch.next_observations : seen + 1;
    return rl::mean_loss(batch.rewards * weight, {{"seen", seen},
                                                  {"least", amin(seen)},
                                                  {"most", amax(seen)},
                                                  {"gap", abs(next - seen - 1)},
                                                  {"terminated", batch.terminated},
                                                  {"undefined", log(-batch.rewards)}});
  }
};

class Experience : public OnDevice {
 protected:
  Trainer trainer(const std::string& keys, const rl::TaskOptions& options = {}) {
    const auto make = [counter = counter_] { return std::make_unique<Counter>(counter); };
    return {[&](const Config& config) { return rl::task(config, make, options); }, keys, device()};
  }

  Trainer witness(const rl::Schedule& schedule, const std::string& keys) {
    counter_.scale = 1;
    return trainer("train.steps = 1000\n" + keys,
                   {.algorithm = [=](const rl::Setup&) { return std::make_unique<Witness>(schedule); }});
  }

  static std::map<std::string, double> figures(Trainer& trainer, std::int64_t step) {
    const std::vector<double> values = trainer.train(Step{step}).figures;
    std::map<std::string, double> named;
    for (const std::string& name : trainer.workload().outline().figures) named.emplace(name, values.at(named.size()));
    return named;
  }

  static float first_of(Trainer& trainer, const std::string& tensor) {
    return trainer.replica().snapshot().model.at(tensor).values<float>()[0];
  }

  Counter counter_;
};
TROUPE_ON_EVERY_DEVICE(Experience);

// Each episode is one step with a reward of 1. At a discount of a half, going on for ever would be worth 2.
TEST_P(Experience, ATruncatedEpisodeBootstrapsAndATerminatedOneDoesNot) {
  const std::map<std::string, std::string> keys{
      {"dqn", "rl.warmup = 16\nrl.target_every = 20\nmodel.hidden = []"},
      {"ppo", "rl.rollout = 2\nmodel.hidden = []"},
      {"sac", "rl.warmup = 16\nrl.target_rate = 0.1\nrl.temperature = 1e-6\nmodel.hidden = [2]"}};
  for (const auto& [algorithm, own] : keys) {
    for (const bool truncates : {false, true}) {
      counter_.length = truncates ? 2 : 1;
      counter_.its_spaces = {rl::values(1),
                             algorithm == "sac" ? rl::Actions::continuous({-1}, {1}) : rl::Actions::discrete(2), 1};
      Trainer job =
          trainer(fmt::format("rl.algorithm = '{}'\nrl.discount = 0.5\ntrain = {{batch = 16, steps = 600}}\n"
                              "optimizer = {{kind = 'sgd', lr = 0.2}}\n{}",
                              algorithm, own));
      for (Step step{1}; step < Step{600}; ++step) job.train(step);
      const auto last = figures(job, 600);
      const double value = algorithm == "ppo"   ? first_of(job, "value.head.bias")
                           : algorithm == "dqn" ? last.at("q_value")
                                                : -last.at("policy_loss");
      EXPECT_NEAR(value, truncates ? 2 : 1, 0.02) << algorithm;
    }
  }
}

TEST_P(Experience, TheLargestObservationsLeaveTheNormaliserFinite) {
  counter_.length = 2;
  counter_.scale = std::numeric_limits<float>::max() / 2;
  Trainer job = trainer("rl = {algorithm = 'ppo', rollout = 2, epochs = 1}\ntrain = {batch = 16, steps = 3}");
  for (Step step{1}; step <= Step{3}; ++step) EXPECT_FALSE(job.train(step).skipped);
  EXPECT_TRUE(std::isfinite(first_of(job, "normalizer.variance")));
}

TEST_P(Experience, TheBuiltInEncoderSeesEveryPixelOfAnyImage) {
  for (const Shape& image : {Shape{1, 40, 40}, {3, 1, 2}, {1, 10, 32}, {2, 37, 43}}) {
    const rl::Network network(nn::Module(), "", {image, {}, {}, relu}, {1});
    network.to(device());
    const Tensor pictures = rand({16, image[0], image[1], image[2]}, {device()});
    EXPECT_GT(amin(sum(abs(gradients(sum(network(pictures)), {pictures})[0]), {0})).item(), 0) << to_string(image);
  }
}

TEST_P(Experience, TheBufferHoldsTheLatestTransitionsWithThoseOfTheOpenStep) {
  counter_.length = 1000;
  Trainer job = witness({.environments = 3, .rollout = 2, .updates = 2, .buffer = 15, .warmup = 10},
                        "train.batch = 400\nrl.acting_batch = 2");
  for (std::int64_t step = 1; step <= 12; ++step) {
    const std::int64_t time = 4 + ((step - 1) / 2 * 2);
    const auto seen = figures(job, step);
    EXPECT_EQ(seen.at("most"), time - 1);
    EXPECT_EQ(seen.at("least"), std::max<std::int64_t>(time - 5, 0));
    EXPECT_EQ(seen.at("gap"), 0);
    EXPECT_EQ(seen.at("environment_steps"), 3 * time);
    EXPECT_TRUE(std::isnan(seen.at("return")));
  }
}

TEST_P(Experience, AFigureThatIsNotFiniteSkipsNoStep) {
  const StepResult result = witness({}, "train.batch = 4").train(Step{1});
  EXPECT_TRUE(std::isnan(result.figures.at(5)));
  EXPECT_FALSE(result.skipped);
}

TEST_P(Experience, EnvironmentsLiveAndDieOnOneThread) {
  struct Homely : Counter {
    std::thread::id home = std::this_thread::get_id();

    Homely() {
      on_step = [this](rl::Action) { EXPECT_EQ(std::this_thread::get_id(), home); };
    }
    ~Homely() override { EXPECT_EQ(std::this_thread::get_id(), home); }
  };
  Trainer job([](const Config& config) { return rl::task(config, [] { return std::make_unique<Homely>(); }); },
              "rl.algorithm = 'dqn'\ntrain = {batch = 8, steps = 1}", device());
  job.train(Step{1});
  EXPECT_EQ(job.evaluate().at("return"), 1);
}

TEST_P(Experience, AnEpisodesLastTransitionLeadsToItsLastObservation) {
  counter_.length = 3;
  Trainer job = witness({.warmup = 30}, "train.batch = 300");
  const auto seen = figures(job, 1);
  EXPECT_EQ(seen.at("gap"), 0);
  EXPECT_NEAR(seen.at("terminated"), 1.0 / 3, 0.1);
  EXPECT_EQ(seen.at("return"), 3);
  EXPECT_EQ(seen.at("episode_length"), 3);
}

TEST_P(Experience, AnOnPolicyEpochTakesEachTransitionOfTheLastRolloutOnce) {
  counter_.length = 1000;
  Trainer job = witness({.rollout = 8, .epochs = 2}, "train.batch = 1");
  std::set<std::vector<double>> orders;
  for (std::int64_t epoch = 0; epoch < 6; ++epoch) {
    const std::int64_t first = epoch / 2 * 8;
    std::vector<double> order;
    for (std::int64_t i = 1; i <= 8; ++i)
      order.push_back(figures(job, (8 * epoch) + i).at("seen") - static_cast<double>(first));
    EXPECT_THAT(order, ::testing::UnorderedElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
    orders.insert(order);
  }
  EXPECT_EQ(orders.size(), 6);
}

TEST_P(Experience, ObservationsAreNormalisedByAllEarlierRollouts) {
  counter_.length = 1000;
  Trainer job = witness({.rollout = 4, .epochs = 1}, "train.batch = 4\nrl.normalize = true");
  EXPECT_NEAR(figures(job, 1).at("seen"), 1.5, 1e-5);
  EXPECT_NEAR(figures(job, 2).at("seen"), (5.5 - 1.5) / std::sqrt(1.25), 1e-5);  // 4 to 7, by the statistics of 0 to 3.
  EXPECT_FLOAT_EQ(first_of(job, "normalizer.mean"), 1.5) << "a policy is used as it was last trained";
  job.train(Step{3});
  EXPECT_FLOAT_EQ(first_of(job, "normalizer.mean"), 3.5);
  EXPECT_FLOAT_EQ(first_of(job, "normalizer.variance"), 5.25);
}

TEST_P(Experience, ATargetNetworkStartsAsACopyAndThenFollows) {
  Trainer dqn = trainer("rl = {algorithm = 'dqn', target_every = 3}\ntrain = {batch = 8, steps = 10}");
  const float start = first_of(dqn, "q.head.bias");
  for (Step step{1}; step <= Step{3}; ++step) {
    EXPECT_EQ(first_of(dqn, "target.head.bias"), start);
    dqn.train(step);
  }
  EXPECT_NE(first_of(dqn, "q.head.bias"), start);
  EXPECT_EQ(first_of(dqn, "target.head.bias"), first_of(dqn, "q.head.bias"));

  counter_.its_spaces.actions = rl::Actions::continuous({0}, {1});
  Trainer sac =
      trainer("rl = {algorithm = 'sac', target_rate = 0.25}\ntrain = {batch = 8, steps = 10}\noptimizer.lr = 0.1");
  const float before = first_of(sac, "q.1.head.bias");
  sac.train(Step{1});
  EXPECT_NEAR(first_of(sac, "target.1.head.bias"), (0.75 * before) + (0.25 * first_of(sac, "q.1.head.bias")), 1e-6);
}

TEST_P(Experience, ContinuousActionsFillTheirBoundsAndNeverPassThem) {
  std::vector<float> taken;
  counter_.its_spaces.actions = rl::Actions::continuous({10}, {30});
  counter_.on_step = [&](rl::Action action) { taken.push_back(action.values[0]); };
  trainer("rl = {algorithm = 'ppo', rollout = 32}\ntrain = {batch = 8, steps = 1}").train(Step{1});
  EXPECT_EQ(std::ranges::min(taken), 10);
  EXPECT_EQ(std::ranges::max(taken), 30);
  EXPECT_GT(std::set(taken.begin(), taken.end()).size(), 100);
}

TEST_P(Experience, EvaluationRepeatsItsOwnSeedsAndDisturbsNothing) {
  std::vector<std::uint64_t> seeds;
  counter_.length = 3;
  counter_.on_reset = [&](std::uint64_t seed) { seeds.push_back(seed); };
  Trainer job = trainer("rl.algorithm = 'dqn'\ntrain = {batch = 32, steps = 10}\neval.episodes = 40");
  job.train(Step{1});
  const std::set trained(seeds.begin(), seeds.end());
  EXPECT_EQ(trained.size(), std::exchange(seeds, {}).size());
  const ReplicaState before = job.replica().snapshot();
  EXPECT_THAT(job.evaluate(),
              ::testing::ElementsAre(::testing::Pair("episode_length", 3), ::testing::Pair("return", 3)));
  const auto first = std::exchange(seeds, {});
  job.evaluate();
  EXPECT_EQ(seeds, first);
  EXPECT_EQ(std::set(first.begin(), first.end()).size(), 40);
  EXPECT_GT(std::ranges::min(first), *trained.rbegin());
  EXPECT_TRUE(job.replica().snapshot().optimizer == before.optimizer);
}

TEST_P(Experience, AStepThatIsBrokenOffLeavesNoTrace) {
  counter_ = {};
  counter_.length = 7;
  counter_.scale = 1;
  const std::string keys =
      "rl = {algorithm = 'ppo', rollout = 4, epochs = 1}\ntrain = {batch = 32, steps = 10, exact = true, micro_batch = "
      "32}";
  Trainer calm = trainer(keys);
  Trainer shaken = trainer(keys);
  for (Step step{1}; step <= Step{5}; ++step) {
    calm.train(step);
    const ReplicaState before = shaken.replica().snapshot();
    shaken.measure(step);
    EXPECT_TRUE(shaken.replica().snapshot().optimizer == before.optimizer);
    shaken.train(step);
  }
  EXPECT_TRUE(calm.replica().snapshot().model == shaken.replica().snapshot().model);
  EXPECT_TRUE(calm.replica().snapshot().optimizer == shaken.replica().snapshot().optimizer);
}

TEST_P(Experience, WhatCannotWorkIsRefusedWithItsKey) {
  for (const auto& [keys, words] :
       {std::pair("rl.algorithm = 'sac'", "since this environment's actions are discrete"),
        {"rl = {algorithm = 'ppo', rollout = 3}", "train.batch is 16, expected a divisor of 24"},
        {"rl = {algorithm = 'dqn', buffer = 10}", "rl.buffer is 10, expected at least 1000"},
        {"rl = {algorithm = 'dqn', environment_steps = 10}", "at least 1000, for the first rollout"},
        {"rl = {algorithm = 'ppo', discount = 1.5}", "rl.discount is 1.5"},
        {"rl = {algorithm = 'ppo', environment_steps = 4096, buffer = 10}", "rl.buffer"},
        {"rl.algorithm = 'ppo'\ntrain.epochs = 3", "rl.environment_steps says how long"}}) {
    EXPECT_THAT([&] { trainer(std::string("train.batch = 16\n") + keys); }, refuses(words));
  }
  counter_.its_spaces.actions = rl::Actions::continuous({0}, {INFINITY});
  EXPECT_THAT([&] { trainer("train.batch = 16"); }, refuses("a finite lower bound below a finite upper one"));
}

}  // namespace
}  // namespace troupe::testing
