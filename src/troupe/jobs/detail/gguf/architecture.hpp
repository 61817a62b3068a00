#pragma once

// A family of decoders as llama.cpp knows it.

#include <string_view>

#include "troupe/core/detail/json.hpp"
#include "troupe/jobs/detail/gguf/file.hpp"

namespace troupe::detail::gguf {

struct Family {
  std::string_view model_type;    ///< transformers' name.
  std::string_view architecture;  ///< llama.cpp's.
  bool turns_neighbours = false;  ///< Rotary positions pair neighbours, where transformers pairs a head's two halves.
  bool like_gemma = false;        ///< Norms scale by 1 + weight, and each block has four.
  bool like_gpt2 = false;         ///< Positions are a table, and the blocks' matrices are [in, out].

  /// llama.cpp scales attention by the heads' width, but by width / heads in the one Gemma with this many blocks.
  std::int64_t blocks_of_largest = 0;
};

struct Architecture {
  Family family;
  std::int64_t heads = 0;
  std::int64_t head_width = 0;
  float query_gain = 1;  ///< Makes up for a scale of attention that is not the one llama.cpp assumes.
  Metadata keys;
  std::map<std::string, std::vector<float>> rope_tensors;
};

/// From a config.json. What llama.cpp would not compute alike is an InputError.
Architecture architecture_of(const Json& config);

}  // namespace troupe::detail::gguf
