#pragma once

// What a tokenizer.json says. Text is cut at added tokens, normalized, and cut into words by the pre-tokenizer. The
// model turns each word into tokens, and the post-processor puts others around them. The decoder leads back.

#include <optional>
#include <string>

#include "troupe/data/detail/tokenizer/added_tokens.hpp"
#include "troupe/data/detail/tokenizer/decoder.hpp"
#include "troupe/data/detail/tokenizer/model.hpp"
#include "troupe/data/detail/tokenizer/pre_tokenizer.hpp"

namespace troupe::detail {
namespace tokenizing {

/// A place in what a model is given: for a special token, or for the tokens of a text.
struct Slot {
  std::int32_t token = no_token;
  int text = 0;  ///< Which of a pair, where there is no token.
  std::int32_t type = 0;
};

using Template = std::vector<Slot>;

}  // namespace tokenizing

struct TokenizerRules {
  std::string json;
  std::int64_t size = 0;
  std::optional<std::int32_t> end_of_text;
  std::string end_of_text_name;  ///< As the file spells it.

  tokenizing::AddedTokens added;
  std::vector<tokenizing::Step> normalizer;
  tokenizing::PreTokenizer pre_tokenizer;
  std::unique_ptr<const tokenizing::Model> model;
  tokenizing::Template for_text{{}};                          ///< These four are the post-processor's.
  tokenizing::Template for_pair{{}, {.text = 1, .type = 1}};  ///< Empty if it has none that can be used.
  std::vector<std::int32_t> before_text;
  std::vector<std::int32_t> after_text;
  std::vector<tokenizing::DecoderStep> decoder;
  bool truncates_left = false;
  bool plain_bytes = false;  ///< Whether all this leaves each byte as it is.

  /// Among the model's tokens and the added ones.
  std::optional<std::int32_t> id_of(std::string_view name) const;
  const std::string* name_of(std::int32_t id) const;

  /// What a token adds to a text. An id that no token has gives U+FFFD.
  std::string bytes_of(std::int32_t id, bool is_first) const;
};

/// `root` is `json`, parsed. Throws an InputError that begins with `origin`.
TokenizerRules read_tokenizer(const Json& root, std::string json, std::string_view origin,
                              const std::optional<std::string>& end_of_text, bool post_processes);

const std::string& json_of_byte_tokenizer();

}  // namespace troupe::detail
