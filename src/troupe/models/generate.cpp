#include <algorithm>
#include <cmath>
#include <numeric>

#include "troupe/core/detail/hash.hpp"
#include "troupe/core/error.hpp"
#include "troupe/models/language_model.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::models {
namespace {

/// `chance` is uniform in [0, 1).
std::int32_t sample(const std::vector<float>& logits, const SamplingOptions& options, double chance) {
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
    throw Error("the model's logits are not finite, so there is nothing to draw from");
  }
  if (options.temperature == 0) return static_cast<std::int32_t>(std::ranges::max_element(logits) - logits.begin());
  std::vector<std::int32_t> tokens(logits.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  std::ranges::stable_sort(tokens, std::greater(), [&](std::int32_t token) { return logits[token]; });
  if (options.top_k > 0) tokens.resize(std::min<std::size_t>(options.top_k, tokens.size()));

  std::vector<double> cumulative;
  cumulative.reserve(tokens.size());
  for (double total = 0; const std::int32_t token : tokens) {
    cumulative.push_back(total += std::exp((logits[token] - logits[tokens.front()]) / options.temperature));
  }
  return tokens[std::ranges::upper_bound(cumulative, chance * cumulative.back()) - cumulative.begin()];
}

}  // namespace

void generate(const LanguageModel& model, std::vector<std::int32_t> prompt, const SamplingOptions& options,
              const std::function<void(std::int32_t)>& emit) {
  const TransformerOptions& sizes = model.options();
  detail::expect(!prompt.empty() && std::ranges::min(prompt) >= 0 && std::ranges::max(prompt) < sizes.vocabulary,
                 "generate", "a prompt of at least one token, all in the model's vocabulary");
  detail::expect(options.temperature >= 0 && options.top_k >= 0, "generate",
                 "a temperature and a top-k that are not negative");
  model.to(options.device);
  model.train(false);

  KeyValueCache cache(sizes.layers);
  std::int64_t unseen = std::min<std::int64_t>(std::ssize(prompt), sizes.context);
  for (std::int64_t made = 0; made < options.tokens; ++made, unseen = 1) {
    if (cache.positions() + unseen > sizes.context) {
      cache = KeyValueCache(sizes.layers);
      unseen = (sizes.context + 1) / 2;
    }
    const Tensor tokens(std::vector(prompt.end() - unseen, prompt.end()), {1, unseen}, options.device);
    const Tensor logits = cache.settle(slice(model(tokens, &cache), 1, unseen - 1, unseen));
    prompt.push_back(sample(logits.to_vector(), options, detail::unit_interval(detail::derive(options.seed, made))));
    if (prompt.back() == options.end) return;
    emit(prompt.back());
  }
}

}  // namespace troupe::models
