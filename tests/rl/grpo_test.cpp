#include <fmt/format.h>

#include <cmath>
#include <fstream>

#include "tests/library/fixtures.hpp"
#include "troupe/data/detail/chat/prompts.hpp"
#include "troupe/jobs/detail/grpo/rewards.hpp"

namespace troupe::testing {
namespace {

double reward_of(const std::string& keys, const rl::Answer& answer) {
  return detail::read_rewards(Config::parse("[reward]\n" + keys), 10, {}).total(answer);
}

TEST(Rewards, ANumberIsRightIfItIsTheAnswersLast) {
  for (const auto& [text, expected, is_right] : {std::tuple("12 + 30 = 42.", "42", true),
                                                 {"42, or else 41", "42", false},
                                                 {"It is 1,250.50 euros", "#### 1250.5", true},
                                                 {"1,2,3", "3", true},
                                                 {"so -7", "-7", true},
                                                 {"so \u22127", "-7", true},
                                                 {"10-7", "7", true},
                                                 {"so 7", "-7", false},
                                                 {"about .5", "0.5", true},
                                                 {"0.001", "1e-3", true},
                                                 {"142", "42", false},
                                                 {"3.14", "14", false},
                                                 {"none", "0", false},
                                                 {"\\boxed{8}", "8.0", true}}) {
    EXPECT_EQ(reward_of("number = 1", {.text = text, .finished = true, .expected = expected}), is_right ? 1 : 0)
        << text;
  }
  EXPECT_EQ(reward_of("number = 1", {.text = "4", .finished = false, .expected = "4"}), 0) << "it might go on as 42";
}

TEST(Rewards, AnExpectedNumberThatCouldBeMisreadIsRefused) {
  const detail::Rewards rewards = detail::read_rewards(Config::parse("reward.number = 1"), 10, {});
  for (const char* const text :
       {"12,5", "1.234,5", "1.234.567", "0,125", "1 250", "3/4", "9:30", "\\frac{3}{4}", "2^5", "7-", "(7)"})
    EXPECT_THAT([&] { rewards.check({.expected = text}); }, refuses("expected a number as in")) << text;
  for (const char* const text : {"1,234,567.5", "$18.", "16 - 3 = <<16-3=13>>13\n#### 13", "48/2 = 24 clips", "-0.125"})
    EXPECT_NO_THROW(rewards.check({.expected = text})) << text;
}

TEST(Rewards, AreAddedByTheirWeights) {
  const std::string keys = "exact = 2\nlength = -0.5\nregex = 0.25\npattern = '^.a.*s'";
  EXPECT_DOUBLE_EQ(reward_of(keys, {"Paris\n", 4, true, " Paris"}), 2 - 0.2 + 0.25);
  EXPECT_DOUBLE_EQ(reward_of(keys, {"pa\nris", 10, true, "Paris"}), -0.5 + 0.25);
  EXPECT_THAT([] { reward_of("pattern = '(a'", {}); }, refuses("missing closing parenthesis"));
  EXPECT_THAT([] { reward_of("", {}); }, refuses("[reward]"));
}

class GrpoStep : public OnDevice {};
TROUPE_ON_EVERY_DEVICE(GrpoStep);

// The loss is worked out again from what the reward has been shown, one answer at a time and without padding. With
// bytes for tokens, only an answer in ASCII shows its tokens, so all others get the group's mean reward.
TEST_P(GrpoStep, WeighsEachAnswersLogProbabilityByItsAdvantage) {
  const std::filesystem::path file = ::testing::TempDir() + fmt::format("grpo-{}-{}.jsonl", getpid(), GetParam());
  std::ofstream(file) << R"({"prompt": "Hi"})";
  const std::string job = fmt::format(
      "model = {{kind = 'llama', layers = 1, width = 16, heads = 2}}\ndata.path = '{}'\n"
      "rl = {{group = 64, answer_tokens = 3, temperature = 0.7}}\ntrain.batch = 1",
      file.string());
  std::vector<rl::Answer> judged;
  double tokens = 0;
  const auto reward = [&](const rl::Answer& answer) {
    tokens += static_cast<double>(answer.tokens);
    if (judged.size() == 2 || answer.text.size() != 3 || !std::ranges::all_of(answer.text, isascii)) return 5.0;
    judged.push_back(answer);
    return judged.size() == 1 ? 8.0 : 2.0;
  };
  Trainer trainer([&](const Config& config) { return rl::grpo_task(config, reward); }, job, device());
  std::filesystem::remove(file);
  const StepResult result = trainer.measure(Step{1});
  ASSERT_EQ(judged.size(), 2);

  const models::Decoder model = jobs::builtin_language_model(Config::parse(job));
  model.load_state(trainer.replica().snapshot().model);
  const auto log_probability = [&](const std::string& answer) {
    std::vector<std::int32_t> text =
        dynamic_cast<const detail::Prompts&>(*trainer.workload().data()->train).all()[0].tokens;
    double total = 0;
    for (const char letter : answer) {
      const std::vector<float> logs = log_softmax(model(Tensor(text, {1, std::ssize(text)})) / 0.7, -1).to_vector();
      total += logs[logs.size() - (logs.size() / text.size()) + letter];
      text.push_back(letter);
    }
    return total;
  };
  const double advantage = 3 / (std::sqrt(18.0 / 63) + 1e-4);
  EXPECT_NEAR(result.loss, advantage * (log_probability(judged[1].text) - log_probability(judged[0].text)) / tokens,
              1e-6);
  EXPECT_GT(std::abs(result.loss), 1e-4);
  EXPECT_FLOAT_EQ(result.figures.at(0), 5);
}

TEST_P(GrpoStep, DrawsFollowTheSoftmaxAtTheirTemperature) {
  const models::Decoder model = jobs::builtin_language_model(
      Config::parse("model = {kind = 'llama', layers = 1, width = 16, heads = 2, vocab = 6}"));
  constexpr int rows = 500, rounds = 8;
  constexpr float temperature = 0.1;
  models::Generator generator(model, device(), {rows, 4});
  const std::vector<models::Tokens> texts(rows, {1, 2});
  std::vector<double> counts(6);
  for (int key = 0; key < rounds; ++key) {
    for (const std::int32_t token : generator.draw_next(texts, temperature, key, 0)) ++counts.at(token);
  }
  const std::vector<float> chances = softmax(model(Tensor(texts[0], {1, 2})) / temperature, -1).to_vector();
  EXPECT_GT(*std::max_element(chances.begin() + 6, chances.end()), 0.25);
  for (int token = 0; token < 6; ++token) EXPECT_NEAR(counts[token] / (rows * rounds), chances[6 + token], 0.03);
}

}  // namespace
}  // namespace troupe::testing
