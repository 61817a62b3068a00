#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace troupe::models {

/// They act in the order in which transformers has them: the penalty, the temperature, and then the three limits.
struct SamplingOptions {
  std::int64_t tokens = 0;        ///< The most to generate.
  double temperature = 1;         ///< 0 always takes the likeliest.
  std::int64_t top_k = 0;         ///< Draw among this many of the likeliest; 0 for all.
  double top_p = 1;               ///< Draw among the fewest of the likeliest that have this much probability together.
  double min_p = 0;               ///< Draw among those that are at least this many times as likely as the likeliest.
  double repetition_penalty = 1;  ///< Divides a positive logit, and multiplies a negative one, of a token in the text.
  std::uint64_t seed = 0;
  std::vector<std::int32_t> stop;  ///< Tokens that end a text, and are not handed over.
};

/// Throws an InputError that names an option which is out of range.
void check(const SamplingOptions& options);

/// The token that follows `text`, given the logits, which it may change. `chance` is uniform in [0, 1).
std::int32_t sample(std::span<float> logits, std::span<const std::int32_t> text, const SamplingOptions& options,
                    double chance);

}  // namespace troupe::models
