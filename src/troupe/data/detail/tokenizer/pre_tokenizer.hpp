#pragma once

#include "troupe/data/detail/tokenizer/steps.hpp"

namespace troupe::detail::tokenizing {

/// Cuts normalized text into the words that the model takes one by one.
struct PreTokenizer {
  std::vector<Step> steps;
  bool is_byte_level = false;  ///< The words stay bytes, and the model knows them by their letters.
  bool only_cuts = true;
};

PreTokenizer read_pre_tokenizer(const Json& stage);

/// The options that the pre-tokenizer and the decoder Metaspace share.
struct Metaspace {
  explicit Metaspace(const Json& step);

  std::string replacement;     ///< Of a space.
  std::string prepend_scheme;  ///< "always", "first" or "never".
};

}  // namespace troupe::detail::tokenizing
