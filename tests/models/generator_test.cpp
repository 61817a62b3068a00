#include <numeric>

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
                                  const std::vector<Tokens>& texts, double tolerance = 2e-5) {
    const std::span<const float> logits = generator.next_logits(texts);
    for (std::size_t row = 0; row < texts.size(); ++row) {
      const auto length = std::ssize(texts[row]);
      const Tensor last = flatten(slice(net(Tensor(texts[row], {1, length}, device())), 1, length - 1, length));
      const auto own = logits.subspan(row * 19, 19);
      EXPECT_TRUE(close_to({std::vector(own.begin(), own.end()), {19}}, last.read(), tolerance))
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

TEST_P(Generating, InBf16TheCacheGivesTheLogitsOfAWholePassAndTheSameBytesEachTime) {
  Device in_bf16 = device();
  in_bf16.default_float = DType::bf16;
  manual_seed(1);
  const models::Llama net({.transformer = {.vocabulary = 19, .context = 400, .layers = 2, .heads = 4, .width = 256},
                           .kv_heads = 2,
                           .hidden = 512});
  net.to(device());
  models::Generator generator(net, in_bf16, {.rows = 2, .context = 400});
  for (const std::int64_t length : {1, 2, 300, 301})
    expect_whole_passes(generator, net, {text_of(length, 1), text_of(33, 2)}, 0x1p-5);
  const auto logits = [&] {
    const std::span<const float> all = generator.next_logits(std::array{text_of(301, 1)});
    return std::vector(all.begin(), all.end());
  };
  const std::vector<float> first = logits();
  for (int again = 0; again < 50; ++again) ASSERT_EQ(logits(), first);
}

TEST_P(Generating, LogitsThatAreNotFiniteAreAnErrorAlsoForTheLikeliestToken) {
  NamedTensors tensors = weights("mistral");
  HostTensor& norm = tensors.at("model.norm.weight");
  norm = fill(Tensor(norm), 3.4e38).read();
  models::Generator generator(jobs::builtin_language_model(job_from(configs().at("mistral").at(0), tensors)), device(),
                              {.context = 8});
  for (const double temperature : {0, 1}) {
    EXPECT_THAT([&] { answers(generator, {{1}}, {.tokens = 1, .temperature = temperature}); },
                ::testing::ThrowsMessage<Error>(::testing::HasSubstr("not finite")));
  }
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

/// By the definition: all tokens in order, the three limits, and a walk along the running total.
std::int32_t drawn_by_sorting(const std::vector<float>& logits, const models::SamplingOptions& options, double chance) {
  Tokens order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::int32_t token) { return logits[token]; });
  if (options.top_k > 0) order.resize(std::min(options.top_k, std::ssize(order)));
  const auto weight = [&](std::size_t i) {
    return std::exp((logits[order[i]] - logits[order[0]]) / options.temperature);
  };
  std::vector<double> totals(order.size());
  double total = 0;
  for (std::size_t i = 0; i < order.size(); ++i) totals[i] = total += weight(i);
  std::size_t last = std::ranges::lower_bound(totals, options.top_p * total) - totals.begin();
  while (weight(last) < options.min_p) --last;
  return order[std::ranges::upper_bound(totals, chance * totals[last]) - totals.begin()];
}

TEST(Sampling, ALargeVocabularyWithTiesGivesTheTokensThatSortingItWould) {
  std::vector<float> logits(3001);
  for (std::size_t i = 0; i < logits.size(); ++i) logits[i] = static_cast<float>(detail::derive(1, i) % 2000) / 200;
  const std::vector<models::SamplingOptions> cases{{},
                                                   {.temperature = 0.1},
                                                   {.temperature = 1e-300},
                                                   {.temperature = 1e300},
                                                   {.top_k = 50, .top_p = 0.9},
                                                   {.top_k = 5000},
                                                   {.temperature = 3, .top_p = 0.7},
                                                   {.top_p = 0.99, .min_p = 0.05},
                                                   {.min_p = 1}};
  for (std::size_t i = 0; i < cases.size(); ++i) {
    for (int draw = 0; draw < 20; ++draw) {
      const double chance = draw == 0 ? 0 : detail::unit_interval(detail::derive(2, draw));
      EXPECT_EQ(models::sample(logits, {}, cases[i], chance), drawn_by_sorting(logits, cases[i], chance)) << i;
    }
  }
}

}  // namespace
}  // namespace troupe::testing
