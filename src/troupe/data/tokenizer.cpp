#include "troupe/data/tokenizer.hpp"

#include <unicode/utf8.h>

#include "troupe/core/detail/edition.hpp"
#include "troupe/core/detail/encoding.hpp"
#include "troupe/core/detail/file.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/tokenizer/configured_tokens.hpp"
#include "troupe/data/detail/tokenizer/encoder.hpp"

namespace troupe::data {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t largest_file = 64 << 20;

}  // namespace

Tokenizer::Tokenizer() {
  static const Tokenizer bytes = parse(detail::json_of_byte_tokenizer(), "bytes");
  rules_ = bytes.rules_;
}

Tokenizer Tokenizer::load(const fs::path& path) {
  std::error_code reported_by_reading;
  const fs::path file = fs::is_directory(path, reported_by_reading) ? path / "tokenizer.json" : path;
  std::string json = detail::decode_text(detail::read_file(file, largest_file), file.string());
  if (json.starts_with("version https://git-lfs")) {
    throw InputError(file.string() + ": is a Git LFS pointer; fetch the file itself with `git lfs pull`");
  }
  detail::Json root = detail::parse_json(json, file.string());
  const detail::SettingsFiles beside = detail::settings_in(file.parent_path());
  const bool is_later_edition = !detail::is_first_edition();
  if (is_later_edition && detail::add_configured_tokens(root, beside)) json = root.dump();
  return detail::tokenizer_with(detail::read_tokenizer(root, std::move(json), file.string(),
                                                       detail::configured_end_of_text(beside), is_later_edition));
}

Tokenizer Tokenizer::parse(std::string json, std::string_view origin, const std::optional<std::string>& end_of_text) {
  const detail::Json root = detail::parse_json(json, origin);
  const bool post_processes = !detail::is_first_edition();
  return detail::tokenizer_with(detail::read_tokenizer(root, std::move(json), origin, end_of_text, post_processes));
}

std::vector<std::int32_t> Tokenizer::encode(std::string_view text, bool add_special_tokens) const {
  std::vector<std::int32_t> tokens = detail::tokenizing::Encoder(*rules_).encode(text);
  if (!add_special_tokens) return tokens;
  tokens.insert(tokens.begin(), rules_->before_text.begin(), rules_->before_text.end());
  tokens.insert(tokens.end(), rules_->after_text.begin(), rules_->after_text.end());
  return tokens;
}

EncoderInput Tokenizer::encode_input(std::string_view text, std::optional<std::string_view> second,
                                     std::int64_t longest) const {
  if (second) throw InputError("this tokenizer takes no pair of texts");
  EncoderInput input{.tokens = encode(text)};
  input.is_cut = std::ssize(input.tokens) > longest;
  if (input.is_cut) {
    const auto end = input.tokens.end() - std::ssize(rules_->after_text);
    input.tokens.erase(end - (std::ssize(input.tokens) - longest), end);
  }
  input.types.resize(input.tokens.size());
  return input;
}

Encoding Tokenizer::encode_with_ranges(std::string_view text, std::span<const ByteRange> plain) const {
  return detail::tokenizing::Encoder(*rules_).encode_with_ranges(text, plain);
}

std::string Tokenizer::decode(std::span<const std::int32_t> tokens) const {
  std::string text;
  for (bool is_first = true; const std::int32_t token : tokens) {
    text += rules_->bytes_of(token, std::exchange(is_first, false));
  }
  return text;
}

std::optional<std::int32_t> Tokenizer::find(std::string_view token) const { return rules_->id_of(token); }

std::vector<std::pair<std::string, std::int32_t>> Tokenizer::special_tokens() const {
  return rules_->added.special.list();
}

std::int64_t Tokenizer::size() const { return rules_->size; }

std::optional<std::int32_t> Tokenizer::end_of_text() const { return rules_->end_of_text; }

const std::string& Tokenizer::json() const { return rules_->json; }

TextStream::TextStream(Tokenizer tokenizer, std::span<const std::int32_t> prompt) : tokenizer_(std::move(tokenizer)) {
  for (const std::int32_t token : prompt) add(token);
}

std::string TextStream::add(std::int32_t token) {
  std::string bytes = std::exchange(unfinished_, {});
  bytes += detail::rules_of(tokenizer_).bytes_of(token, std::exchange(is_first_, false));
  std::string text;
  for (std::size_t at = 0; at < bytes.size();) {
    const std::size_t begin = at;
    UChar32 code = 0;
    U8_NEXT(bytes, at, bytes.size(), code);  // NOLINT(bugprone-inc-dec-in-conditions): within ICU's macro.
    if (code >= 0) {
      text.append(bytes, begin, at - begin);
    } else if (at == bytes.size() && U8_IS_LEAD(bytes[begin])) {
      unfinished_ = bytes.substr(begin);
    } else {
      text += "\uFFFD";
    }
  }
  return text;
}

std::string TextStream::finish() { return std::exchange(unfinished_, {}).empty() ? "" : "\uFFFD"; }

}  // namespace troupe::data

namespace troupe::detail {

const TokenizerRules& rules_of(const data::Tokenizer& tokenizer) { return *tokenizer.rules_; }

data::Tokenizer tokenizer_with(TokenizerRules rules) {
  return data::Tokenizer(std::make_shared<TokenizerRules>(std::move(rules)));
}

}  // namespace troupe::detail
