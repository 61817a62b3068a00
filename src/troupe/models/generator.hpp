#pragma once

#include <functional>

#include "troupe/models/decoder.hpp"
#include "troupe/models/sampling.hpp"

namespace troupe::detail {
struct Inference;
}

namespace troupe::models {

using Tokens = std::vector<std::int32_t>;

struct GeneratorSizes {
  std::int64_t rows = 1;     ///< The most texts at once.
  std::int64_t context = 0;  ///< The most tokens of a text that the model sees; at most the model's own context.
};

/// Continues texts with a decoder. Each token is one replay of a compiled step, over a cache of a fixed size.
class Generator {
 public:
  /// Loads the model's weights as they are now. It computes in the device's `default_float`.
  Generator(const Decoder& model, Device device, GeneratorSizes sizes);

  /// Over weights that are on a device already, and that change only before a `forget`.
  Generator(const Decoder& model, const detail::Inference& weights, GeneratorSizes sizes);

  Generator(const Generator&) = delete;
  Generator& operator=(const Generator&) = delete;
  ~Generator();

  const GeneratorSizes& sizes() const;

  /// For each text, which is not empty and fits the context, the logits of the token that follows it: [texts,
  /// vocabulary], valid until the next call. What a text begins with as it did in the last call is not computed again.
  std::span<float> next_logits(std::span<const Tokens> texts);

  /// For each of the generator's rows, a token drawn from those logits at this temperature, or -1 if they are not
  /// finite. The draw is made on the device, and follows from `key` and from `first_row` plus the row's number.
  Tokens draw_next(std::span<const Tokens> texts, float temperature, std::uint64_t key, std::int64_t first_row);

  /// Empties the cache, as it must be once the weights have changed.
  void forget();

  /// Hands over each new token with the number of its prompt, as it comes. A prompt's draws do not depend on the other
  /// prompts. When the context is full, the model starts again from the later half of it.
  void generate(std::span<const Tokens> prompts, const SamplingOptions& options,
                const std::function<void(std::size_t, std::int32_t)>& emit);

 private:
  class Steps;
  std::unique_ptr<Steps> steps_;
};

}  // namespace troupe::models
