#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "troupe/data/detail/tokenizer/rules.hpp"
#include "troupe/data/tokenizer.hpp"

namespace troupe::detail::tokenizing {

/// Runs text through a tokenizer's stages, up to its model, and remembers the tokens of the words it has seen. For one
/// thread. The rules must outlive it.
class Encoder {
 public:
  using Tokens = std::vector<std::int32_t>;

  explicit Encoder(const TokenizerRules& rules) : rules_(rules) {}

  /// `Start::continued` is for the text behind a cut.
  Tokens encode(std::string_view text, Start start = Start::of_text);

  data::Encoding encode_with_ranges(std::string_view text, std::span<const data::ByteRange> plain);

  /// A late place at which `text` and whatever follows it can be encoded in two parts with the same result; or 0.
  std::size_t last_cut(std::string_view text);

 private:
  struct TextHash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  void run(const Piece& text);
  void take_added(const TokenFinder& finder, const Piece& piece, void (Encoder::*take_rest)(const Piece&));
  void normalize(const Piece& piece);
  void pre_tokenize(const Piece& piece);
  void encode_word(const Piece& word);
  void encode_part(const Piece& part);
  void emit_word(const Piece& word, std::span<const WordToken> tokens);
  void emit(std::int32_t token, const Piece& source);
  bool is_plain(const Piece& piece) const;
  bool can_cut(std::string_view before, std::string_view after);

  const TokenizerRules& rules_;
  std::unordered_map<std::string, std::vector<WordToken>, TextHash, std::equal_to<>> seen_;
  std::span<const data::ByteRange> plain_;
  data::Encoding made_;
  std::size_t parts_ = 0;  ///< How many the model has been asked for.
};

}  // namespace troupe::detail::tokenizing
