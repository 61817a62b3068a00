#include "troupe/models/sampling.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "troupe/core/error.hpp"
#include "troupe/ops/detail/arguments.hpp"

namespace troupe::models {
namespace {

/// The tokens to draw among, the likeliest first. Sorting a whole vocabulary would take as long as a small model does,
/// so those are left out that even a million together would not be drawn once in a million times.
std::vector<std::int32_t> candidates(std::span<const float> logits, const SamplingOptions& options) {
  const double least = std::ranges::max(logits) + (options.temperature * std::log(1e-12));
  std::vector<std::int32_t> tokens;
  for (std::int32_t token = 0; token < std::ssize(logits); ++token) {
    if (logits[token] >= least) tokens.push_back(token);
  }
  const auto likelier = [&](std::int32_t a, std::int32_t b) {
    return std::pair(-logits[a], a) < std::pair(-logits[b], b);
  };
  if (options.top_k > 0 && options.top_k < std::ssize(tokens)) {
    std::ranges::nth_element(tokens, tokens.begin() + options.top_k, likelier);
    tokens.resize(options.top_k);
  }
  std::ranges::sort(tokens, likelier);
  return tokens;
}

}  // namespace

void check(const SamplingOptions& options) {
  const auto expect = [](bool holds, std::string_view what) { detail::expect(holds, "generate", what); };
  expect(std::isfinite(options.temperature) && options.temperature >= 0, "a temperature that is not negative");
  expect(options.top_k >= 0, "a top-k that is not negative");
  expect(options.top_p > 0 && options.top_p <= 1, "a top-p above 0 and at most 1");
  expect(options.min_p >= 0 && options.min_p <= 1, "a min-p from 0 to 1");
  expect(std::isfinite(options.repetition_penalty) && options.repetition_penalty > 0, "a positive repetition penalty");
}

std::int32_t sample(std::span<float> logits, std::span<const std::int32_t> text, const SamplingOptions& options,
                    double chance) {
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
    throw Error("the model's logits are not finite, so there is nothing to draw from");
  }
  if (const auto penalty = static_cast<float>(options.repetition_penalty); penalty != 1) {
    for (const std::int32_t token : std::set(text.begin(), text.end()))
      logits[token] = logits[token] > 0 ? logits[token] / penalty : logits[token] * penalty;
  }
  if (options.temperature == 0) return static_cast<std::int32_t>(std::ranges::max_element(logits) - logits.begin());

  const std::vector<std::int32_t> tokens = candidates(logits, options);
  const auto weight = [&](std::int32_t token) {
    return std::exp((logits[token] - logits[tokens.front()]) / options.temperature);
  };
  std::vector<double> cumulative;
  cumulative.reserve(tokens.size());
  for (double total = 0; const std::int32_t token : tokens) cumulative.push_back(total += weight(token));
  auto last = std::ranges::lower_bound(cumulative, options.top_p * cumulative.back());
  while (weight(tokens[last - cumulative.begin()]) < options.min_p) --last;
  return tokens[std::upper_bound(cumulative.begin(), last, chance * *last) - cumulative.begin()];
}

}  // namespace troupe::models
