#include "tests/library/fixtures.hpp"

namespace troupe::testing {
namespace {

const std::map<std::string, rl::EnvironmentFactory> classics{{"CartPole-v1", rl::cart_pole},
                                                             {"Pendulum-v1", rl::pendulum},
                                                             {"Acrobot-v1", rl::acrobot},
                                                             {"MountainCar-v0", rl::mountain_car}};

std::vector<float> seen_in(const rl::Environment& environment) {
  std::vector<float> values(environment.spaces().observation.size());
  environment.observe({values});
  return values;
}

TEST(Environments, TheClassicOnesStepAsGymnasiumsDo) {
  for (const auto& [name, make] : classics) {
    const NamedTensors given = with_prefix(reference("rl"), name + ".");
    const auto environment = make();
    EXPECT_EQ(environment->spaces().max_steps, given.at("limit").values<float>()[0]);
    const auto row = [&](const char* tensor, std::int64_t number) {
      const std::int64_t width = given.at(tensor).type().size() / given.at(tensor).type().shape[0];
      return given.at(tensor).values<float>().subspan(number * width, width);
    };
    int endings = 0;
    for (std::int64_t i = 0; i < given.at("states").type().shape[0]; ++i) {
      const std::vector<double> state(row("states", i).begin(), row("states", i).end());
      ASSERT_EQ(environment->state_bytes(), std::span(state).size_bytes());
      environment->load(std::as_bytes(std::span(state)));
      const rl::Feedback feedback = environment->step({static_cast<int>(row("actions", i)[0]), row("actions", i)});
      std::vector<float> outcome = seen_in(*environment);
      outcome.insert(outcome.end(), {static_cast<float>(feedback.reward), feedback.terminated ? 1.0F : 0.0F});
      const std::vector<float> expected(row("outcomes", i).begin(), row("outcomes", i).end());
      ASSERT_THAT(outcome, ::testing::Pointwise(::testing::FloatNear(1e-5), expected)) << name << ", state " << i;
      endings += feedback.terminated ? 1 : 0;
    }
    EXPECT_EQ(endings > 0, name != "Pendulum-v1");
  }
}

TEST(Environments, AnEpisodeFollowsFromItsSeed) {
  for (const auto& [name, make] : classics) {
    const auto environment = make();
    const auto start = [&](std::uint64_t seed) {
      environment->reset(seed);
      return seen_in(*environment);
    };
    EXPECT_EQ(start(1), start(1));
    EXPECT_NE(start(1), start(2));
  }
}

TEST(Environments, APaddleThatFollowsThePictureCatchesAllTenBalls) {
  const auto game = rl::catch_game();
  std::vector<std::uint8_t> pixels(game->spaces().observation.size());
  const auto column_of = [&](std::uint8_t level) {
    return static_cast<int>((std::ranges::find(pixels, level) - pixels.begin()) % 40 / 4);
  };
  for (std::uint64_t seed = 0; seed < 50; ++seed) {
    game->reset(seed);
    double total = 0;
    for (int step = 0; step < game->spaces().max_steps; ++step) {
      game->observe({.pixels = pixels});
      const auto rows_left = 9 - ((std::ranges::find(pixels, 255) - pixels.begin()) / 40 / 4);
      const auto landing = 9 - std::abs(9 - std::abs(column_of(255) + (rows_left * (column_of(255) - column_of(102)))));
      const rl::Feedback feedback =
          game->step({1 + static_cast<int>(std::clamp<std::int64_t>(landing - column_of(204) - 1, -1, 1))});
      ASSERT_FALSE(feedback.terminated);
      total += feedback.reward;
    }
    EXPECT_EQ(total, 10);
  }
}

}  // namespace
}  // namespace troupe::testing
