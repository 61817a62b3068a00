#pragma once

#include "troupe/models/decoder.hpp"

namespace troupe::models {

/// The width is a multiple of the heads.
DecoderOptions gpt2_options(const TransformerOptions& options);

/// GPT-2 (Radford et al., 2019). The output head is the token embedding.
class Gpt2 final : public Decoder {
 public:
  explicit Gpt2(const TransformerOptions& options) : Decoder(gpt2_options(options)) {}
};

}  // namespace troupe::models
