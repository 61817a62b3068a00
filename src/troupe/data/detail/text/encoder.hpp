#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "troupe/data/detail/text/tokenizer_rules.hpp"
#include "troupe/data/detail/text/words.hpp"
#include "troupe/data/tokenizer.hpp"

namespace troupe::detail {

/// Applies a tokenizer's rules, which must outlive it, and remembers the tokens of the words it has seen. For one
/// thread.
class Encoder {
 public:
  using Tokens = std::vector<std::int32_t>;

  /// No special token is looked for in the ranges `plain` of `text`.
  explicit Encoder(const TokenizerRules& rules, std::string_view text = {}, std::span<const data::ByteRange> plain = {})
      : rules_(rules), text_(text), plain_(plain) {}

  /// Appends to `tokens`.
  void encode(std::string_view text, Tokens& tokens);

  /// A late place at which `text` and whatever follows it can be encoded in two parts with the same result; or 0.
  std::size_t last_cut(std::string_view text) const;

 private:
  void split_at_added(std::string_view text, std::size_t pass, Tokens& tokens);
  void split_at_digits(std::string_view text, Tokens& tokens);
  void split_into_words(std::string_view text, Tokens& tokens);
  void encode_word(std::string_view word, Tokens& tokens);
  bool touches_added(std::string_view text, std::size_t place) const;

  const TokenizerRules& rules_;
  std::string_view text_;
  std::span<const data::ByteRange> plain_;
  WordFinder finder_;
  std::unordered_map<std::string, Tokens> seen_;
};

}  // namespace troupe::detail
