#include "tests/models/families.hpp"
#include "troupe/core/detail/hash.hpp"

namespace troupe::testing {
namespace {

using models::Tokens;

class Generating : public WithFamilies {
 protected:
  static Tokens text_of(std::int64_t length, std::uint64_t seed) {
    Tokens text(length);
    for (std::size_t i = 0; i < text.size(); ++i) text[i] = static_cast<std::int32_t>(detail::derive(seed, i) % 19);
    return text;
  }

  static void expect_whole_passes(models::Generator& generator, const models::Decoder& net,
                                  const std::vector<Tokens>& texts) {
    const std::span<const float> logits = generator.next_logits(texts);
    for (std::size_t row = 0; row < texts.size(); ++row) {
      const auto length = std::ssize(texts[row]);
      const Tensor last = flatten(slice(net(Tensor(texts[row], {1, length}, device())), 1, length - 1, length));
      const auto own = logits.subspan(row * 19, 19);
      EXPECT_TRUE(close_to({std::vector(own.begin(), own.end()), {19}}, last.read(), 2e-5))
          << net.options().family.name;
    }
  }

  static std::vector<Tokens> answers(models::Generator& generator, const std::vector<Tokens>& prompts,
                                     const models::SamplingOptions& options) {
    std::vector<Tokens> all(prompts.size());
    generator.generate(prompts, options, [&](std::size_t row, std::int32_t token) { all[row].push_back(token); });
    return all;
  }
};

TEST_P(Generating, TheCacheGivesTheLogitsOfAWholePassAsTextsGrowAndChange) {
  for (const auto& [name, forms] : configs().items()) {
    const models::Decoder net = model(name);
    models::Generator generator(net, device(), {.rows = 3, .context = 24});
    expect_whole_passes(generator, net, {text_of(11, 1), text_of(1, 2), text_of(24, 3)});
    expect_whole_passes(generator, net, {text_of(12, 1), text_of(9, 2), text_of(5, 3)});
    expect_whole_passes(generator, net, {text_of(7, 4)});
  }
}

TEST_P(Generating, ALongPromptIsReadInChunksWithOrWithoutThePlannersPasses) {
  for (const bool passes : {true, false}) {
    const PlannedWith options({.passes = passes, .poison = true});
    const models::Decoder net = model("mistral", "model.context = 600");
    models::Generator generator(net, device(), {.rows = 2, .context = 600});
    expect_whole_passes(generator, net, {text_of(600, 1), text_of(66, 2)});
  }
}

TEST_P(Generating, FollowsTheSeedWhateverTheOtherPromptsAndGoesOnBeyondTheContext) {
  const models::Decoder net = model("gpt2");
  models::Generator generator(net, device(), {.rows = 2, .context = 8});
  const auto answer = [&](const models::SamplingOptions& options) {
    return answers(generator, {{1, 2, 3}}, options)[0];
  };
  const Tokens greedy = answer({.tokens = 20, .temperature = 0});
  ASSERT_EQ(greedy.size(), 20);
  EXPECT_EQ(greedy[0], argmax(net(Tensor(std::vector{1, 2, 3}, {1, 3}, device())), -1).to_vector<int>().back());
  EXPECT_EQ(answer({.tokens = 20, .top_k = 1}), greedy);
  EXPECT_THAT(answer({.tokens = 20, .temperature = 0, .stop = {greedy[0]}}), ::testing::IsEmpty());
  EXPECT_NE(answer({.tokens = 20, .seed = 1}), answer({.tokens = 20, .seed = 2}));
  EXPECT_EQ(answers(generator, {text_of(12, 5), {1, 2, 3}}, {.tokens = 20, .seed = 1})[1],
            answer({.tokens = 20, .seed = 1}));
  EXPECT_THAT([&] { answers(generator, {{19}}, {.tokens = 1}); }, refuses("in the model's vocabulary"));
}

TROUPE_ON_EVERY_DEVICE(Generating);

/// Of a thousand evenly spread draws from the probabilities 0.1, 0.5, 0.15 and 0.25.
std::vector<int> draws(const models::SamplingOptions& options, const Tokens& text = {}) {
  std::vector<int> counts(4);
  for (int i = 0; i < 1000; ++i) {
    std::vector logits{std::log(0.1F), std::log(0.5F), std::log(0.15F), std::log(0.25F)};
    ++counts[models::sample(logits, text, options, (i + 0.5) / 1000)];
  }
  return counts;
}

TEST(Sampling, EachOptionChangesTheProbabilitiesAsItSays) {
  using ::testing::ElementsAre;
  EXPECT_THAT(draws({}), ElementsAre(100, 500, 150, 250));
  EXPECT_THAT(draws({.temperature = 0.5}), ElementsAre(29, 725, 65, 181));  // The squares, over 0.345.
  EXPECT_THAT(draws({.top_k = 2}), ElementsAre(0, 667, 0, 333));
  EXPECT_THAT(draws({.top_p = 0.8}), ElementsAre(0, 556, 167, 277));
  EXPECT_THAT(draws({.min_p = 0.4}), ElementsAre(0, 667, 0, 333));
  EXPECT_THAT(draws({.repetition_penalty = 2}, {1, 1}), ElementsAre(133, 333, 200, 334));  // 0.5 becomes 0.25.
  EXPECT_THAT([] { check(models::SamplingOptions{.top_p = 0}); }, refuses("top-p"));
}

}  // namespace
}  // namespace troupe::testing
