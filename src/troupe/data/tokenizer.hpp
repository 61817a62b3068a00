#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace troupe::data {
class Tokenizer;
}

namespace troupe::detail {
struct TokenizerRules;
const TokenizerRules& rules_of(const data::Tokenizer& tokenizer);
data::Tokenizer tokenizer_with(TokenizerRules rules);
}  // namespace troupe::detail

namespace troupe::data {

struct ByteRange {
  std::size_t begin = 0;
  std::size_t end = 0;

  bool operator==(const ByteRange&) const = default;
};

struct Encoding {
  std::vector<std::int32_t> tokens;
  std::vector<ByteRange> ranges;  ///< Where in the text each token comes from. They never go backwards.
};

/// A text or a pair of texts, with the special tokens that an encoder expects around them.
struct EncoderInput {
  std::vector<std::int32_t> tokens;
  std::vector<std::int32_t> types;  ///< For each token, what transformers calls its `token_type_ids`.
  bool is_cut = false;
};

/// Turns text into tokens and back: byte by byte, or as a tokenizer.json with BPE, WordPiece or Unigram says. Copies
/// share their tables, and any thread may use them.
class Tokenizer {
 public:
  /// Each byte is a token.
  Tokenizer();

  /// From a Hugging Face tokenizer.json or its folder, with the settings and tokens of the files beside it. BERT's and
  /// RoBERTa's folders may have their older files instead. Throws an InputError that names what is not supported.
  static Tokenizer load(const std::filesystem::path& path);

  /// From the text of a tokenizer.json. Without `end_of_text`, a token with a usual name for that is taken, if any.
  static Tokenizer parse(std::string json, std::string_view origin, const std::optional<std::string>& end_of_text = {});

  /// The ids that transformers gives. Special tokens are those that the post-processor puts around a text, such as BOS;
  /// any that the text spells are always recognised. A byte that is not UTF-8 stands alone.
  std::vector<std::int32_t> encode(std::string_view text, bool add_special_tokens = true) const;

  /// What transformers gives with `truncation=True` and this `max_length`. Throws an InputError if the special
  /// tokens alone are more, or if the tokenizer takes no pair.
  EncoderInput encode_input(std::string_view text, std::optional<std::string_view> second, std::int64_t longest) const;

  /// Without the post-processor's tokens. A special token's name that overlaps one of `plain`, which are sorted, is
  /// encoded as ordinary text.
  Encoding encode_with_ranges(std::string_view text, std::span<const ByteRange> plain = {}) const;

  /// The tokens' bytes, which may end within a character. An id that no token has gives U+FFFD. Some tokenizers drop a
  /// space from the first token, so parts of a text are for a TextStream.
  std::string decode(std::span<const std::int32_t> tokens) const;

  /// The id of a token, by its name in the tokenizer.json.
  std::optional<std::int32_t> find(std::string_view token) const;

  /// The names and ids of the added tokens that are marked as special.
  std::vector<std::pair<std::string, std::int32_t>> special_tokens() const;

  /// One more than the highest id.
  std::int64_t size() const;

  std::optional<std::int32_t> end_of_text() const;

  /// The text of a tokenizer.json that gives the same ids on its own, without the files that were beside it.
  const std::string& json() const;

 private:
  friend const detail::TokenizerRules& detail::rules_of(const Tokenizer& tokenizer);
  friend Tokenizer detail::tokenizer_with(detail::TokenizerRules rules);

  explicit Tokenizer(std::shared_ptr<const detail::TokenizerRules> rules) : rules_(std::move(rules)) {}

  std::shared_ptr<const detail::TokenizerRules> rules_;
};

/// Decodes token by token, into whole characters only. Bytes that are not UTF-8 become U+FFFD.
class TextStream {
 public:
  /// The text goes on from that of `prompt`, which is not given out.
  explicit TextStream(Tokenizer tokenizer, std::span<const std::int32_t> prompt = {});

  /// The characters that this token completes.
  std::string add(std::int32_t token);

  /// U+FFFD if the last token has ended within a character.
  std::string finish();

 private:
  Tokenizer tokenizer_;
  std::string unfinished_;
  bool is_first_ = true;
};

}  // namespace troupe::data
