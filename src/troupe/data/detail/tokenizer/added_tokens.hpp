#pragma once

#include <bitset>
#include <functional>
#include <unordered_map>

#include "troupe/data/detail/tokenizer/piece.hpp"
#include "troupe/data/detail/tokenizer/steps.hpp"
#include "troupe/data/detail/tokenizer/vocabulary.hpp"

namespace troupe::detail::tokenizing {

struct AddedToken {
  std::int32_t id = no_token;
  std::size_t length = 0;
  bool takes_space_before = false;
  bool takes_space_after = false;
  bool is_special = false;
};

/// Finds tokens in a text by their spelling.
class TokenFinder {
 public:
  static constexpr std::size_t longest = 1024;

  void add(std::string_view spelling, AddedToken token);

  /// The longest that `text` begins with, or null.
  const AddedToken* match(std::string_view text) const {
    return text.empty() || !initials_[static_cast<unsigned char>(text[0])] ? nullptr : walk(text);
  }

 private:
  const AddedToken* walk(std::string_view text) const;

  std::bitset<256> initials_;
  std::unordered_map<std::uint64_t, std::uint32_t> edges_;  ///< Of a trie: from a node and a byte to a node.
  std::unordered_map<std::uint32_t, AddedToken> ends_;
};

/// Tokens that are taken out of the text before the model sees it.
struct AddedTokens {
  TokenFinder as_written;
  TokenFinder normalized;  ///< Looked for in what the others leave, once that is normalized.
  Vocabulary vocabulary;
  Vocabulary special;                                       ///< Some of those.
  std::unordered_map<std::int32_t, std::string> spellings;  ///< What each is found by, and decoded from.
};

AddedTokens read_added_tokens(const Json& listed, const Vocabulary& of_model, std::span<const Step> normalizer);

}  // namespace troupe::detail::tokenizing
