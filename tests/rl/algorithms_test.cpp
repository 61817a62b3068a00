// Each algorithm by itself, against tests/reference/rl.py.

#include "tests/library/fixtures.hpp"

namespace troupe::testing {
namespace {

class Algorithms : public OnDevice {
 protected:
  /// The reference's batch is a constant of the step, whose samples only give it its size.
  static void expect_update_as_pytorch(const std::string& name, const rl::AlgorithmFactory& make,
                                       const rl::Actions& actions, const std::string& keys = "") {
    const NamedTensors given = with_prefix(reference("rl"), name + ".");
    const auto make_task = [&](const Config& config) {
      const std::shared_ptr<const rl::Algorithm> algorithm = make({config, {rl::values(3), actions}});
      algorithm->load_state(with_prefix(given, "before."));
      const auto loss = [algorithm, given](const nn::Module& /*model*/, const Batch& batch) {
        const auto field = [&](const std::string& key) {
          return given.contains(key) ? Tensor(given.at(key), batch.inputs.device()) : Tensor();
        };
        return algorithm->loss(
            {field("seen"), field("actions"), field("rewards"), field("terminated"), field("next"), field("notes")});
      };
      return Task(nn::Module(*algorithm),
                  {rows_of(given.at("seen"), given.at("rewards"), std::vector<std::int64_t>(12))}, loss);
    };
    Trainer trainer(
        make_task,
        "model.hidden = [8]\nrl.discount = 0.9\ntrain.batch = 12\noptimizer = {kind = 'sgd', lr = 1}\n" + keys,
        device());
    EXPECT_NEAR(trainer.train(Step{1}).loss, given.at("loss").values<float>()[0], 1e-5);
    const NamedTensors weights = trainer.replica().snapshot().model;
    const NamedTensors expected = with_prefix(given, "after.");
    EXPECT_EQ(weights.size(), expected.size());
    for (const auto& [tensor, values] : expected) EXPECT_TRUE(close_to(weights.at(tensor), values, 1e-5)) << tensor;
  }

  const rl::Actions two_values_ = rl::Actions::continuous({-1, -1}, {1, 1});
};
TROUPE_ON_EVERY_DEVICE(Algorithms);

TEST_P(Algorithms, DqnUpdatesAsPyTorch) { expect_update_as_pytorch("dqn", rl::dqn, rl::Actions::discrete(4)); }
TEST_P(Algorithms, SacUpdatesAsPyTorch) { expect_update_as_pytorch("sac", rl::sac, two_values_); }

TEST_P(Algorithms, PpoUpdatesAsPyTorchWithEitherKindOfAction) {
  expect_update_as_pytorch("ppo-discrete", rl::ppo, rl::Actions::discrete(4), "rl.entropy_weight = 0.05");
  expect_update_as_pytorch("ppo-continuous", rl::ppo, two_values_, "rl.entropy_weight = 0.05");
}

TEST(Advantages, AreSumsOfSurprisesUpToTheEndOfAnEpisode) {
  const NamedTensors given = with_prefix(reference("rl"), "gae.");
  const Shape& shape = given.at("before").type().shape;
  std::vector<float> notes(given.at("before").values<float>().begin(), given.at("before").values<float>().end());
  const Config config = Config::parse("rl = {discount = 0.9, gae_lambda = 0.8}");
  const auto at = [&](std::int64_t step, std::int64_t environment) {
    const std::int64_t place = (step * shape[1]) + environment;
    const int ending = given.at("ending").values<std::int32_t>()[place];
    return rl::Rollout::Transition{notes[3 * place], ending == 1, ending > 0, std::span(notes).subspan(3 * place, 3)};
  };
  rl::ppo({config, {rl::values(1), rl::Actions::discrete(2)}})->review({shape[0], shape[1], at});
  EXPECT_TRUE(close_to(HostTensor(notes, shape), given.at("after"), 1e-5));
}

}  // namespace
}  // namespace troupe::testing
