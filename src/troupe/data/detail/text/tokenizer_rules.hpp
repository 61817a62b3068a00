#pragma once

// What a tokenizer.json says, in tables. Text is cut at added tokens, then at digits, then into words; the bytes of
// each word are then merged pair by pair.

#include <array>
#include <bitset>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace troupe::detail {

constexpr std::int32_t no_token = -1;

constexpr std::uint64_t pair_key(std::uint32_t first, std::uint32_t second) {
  return (std::uint64_t{first} << 32) | second;
}

struct AddedToken {
  std::int32_t id = no_token;
  std::size_t length = 0;
  bool takes_space_before = false;
  bool takes_space_after = false;
  bool is_special = false;
};

/// Tokens that are found in the text as they are spelt.
class AddedTokens {
 public:
  static constexpr std::size_t longest = 1024;

  void add(std::string_view content, const AddedToken& token);

  /// The longest that `text` begins with, or null.
  const AddedToken* match(std::string_view text) const;

 private:
  std::bitset<256> initials_;
  std::unordered_map<std::uint64_t, std::uint32_t> edges_;  ///< Of a trie: from a node and a byte to a node.
  std::unordered_map<std::uint32_t, AddedToken> ends_;
};

struct Merge {
  std::int32_t rank = 0;
  std::int32_t result = no_token;
};

struct TokenizerRules {
  enum class Digits { stay, apart_in_runs, apart_one_by_one };

  std::string json;
  std::int64_t size = 0;
  std::optional<std::int32_t> end_of_text;
  std::string end_of_text_name;  ///< As the file spells it.
  std::unordered_map<std::int32_t, std::string> spellings;
  std::unordered_map<std::string, std::int32_t> ids;
  std::vector<std::pair<std::string, std::int32_t>> special;

  std::vector<std::int32_t> before_text;  ///< These two are the post-processor's.
  std::vector<std::int32_t> after_text;

  std::array<AddedTokens, 2> added;  ///< The second are looked for in what the first leave.
  Digits digits = Digits::stay;
  bool prefix_space = false;
  bool splits_words = true;

  std::array<std::int32_t, 256> byte_tokens{};  ///< A byte without one becomes `unknown`, or else is dropped.
  std::int32_t unknown = no_token;
  bool fuses_unknown = false;
  std::unordered_map<std::string, std::int32_t> whole_words;  ///< Taken without merging.
  std::unordered_map<std::uint64_t, Merge> merges;            ///< By the `pair_key` of two tokens.
  bool plain_bytes = false;                                   ///< Whether all this leaves each byte as it is.
};

/// Throws an InputError that begins with `origin`.
TokenizerRules read_tokenizer(std::string json, std::string_view origin, const std::optional<std::string>& end_of_text,
                              bool post_processes);

const std::string& json_of_byte_tokenizer();

}  // namespace troupe::detail
