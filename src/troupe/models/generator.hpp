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

  /// Over weights that are on a device already, and that do not change while it lives.
  Generator(const Decoder& model, const detail::Inference& weights, GeneratorSizes sizes);

  Generator(const Generator&) = delete;
  Generator& operator=(const Generator&) = delete;
  ~Generator();

  const GeneratorSizes& sizes() const;

  /// For each text, which is not empty and fits the context, the logits of the token that follows it: [texts,
  /// vocabulary], valid until the next call. What a text begins with as it did in the last call is not computed again.
  std::span<float> next_logits(std::span<const Tokens> texts);

  /// Hands over each new token with the number of its prompt, as it comes. A prompt's draws do not depend on the other
  /// prompts. When the context is full, the model starts again from the later half of it.
  void generate(std::span<const Tokens> prompts, const SamplingOptions& options,
                const std::function<void(std::size_t, std::int32_t)>& emit);

 private:
  class Steps;
  std::unique_ptr<Steps> steps_;
};

}  // namespace troupe::models
