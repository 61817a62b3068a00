#include "troupe/data/tokenizer.hpp"

#include <unicode/utf8.h>

#include "troupe/core/detail/edition.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/tokenizer/encoder.hpp"
#include "troupe/data/detail/tokenizer/encoder_input.hpp"
#include "troupe/data/detail/tokenizer/tokenizer_class.hpp"
#include "troupe/data/detail/tokenizer/tokenizer_files.hpp"

namespace troupe::data {

Tokenizer::Tokenizer() {
  static const Tokenizer bytes = parse(detail::json_of_byte_tokenizer(), "bytes");
  rules_ = bytes.rules_;
}

Tokenizer Tokenizer::load(const std::filesystem::path& path) {
  std::error_code reported_by_reading;
  const bool is_folder = std::filesystem::is_directory(path, reported_by_reading);
  const std::filesystem::path file = is_folder ? path / "tokenizer.json" : path;
  const bool has_file = !is_folder || std::filesystem::exists(file, reported_by_reading);
  const std::string origin = (has_file ? file : path).string();
  std::string json = has_file ? detail::read_tokenizer_file(file) : "";
  detail::Json root = has_file ? detail::parse_json(json, origin) : detail::tokenizer_of_older_files(path);
  const detail::SettingsFiles beside = detail::settings_in(file.parent_path());
  const bool takes_settings = !detail::is_first_edition() || !has_file;
  if (takes_settings && detail::apply_settings(root, beside, file.parent_path().string())) json = root.dump();
  return detail::tokenizer_with(
      detail::read_tokenizer(root, std::move(json), origin, detail::configured_end_of_text(beside), takes_settings));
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
  detail::tokenizing::Encoder encoder(*rules_);
  std::vector<std::vector<std::int32_t>> texts{encoder.encode(text)};
  if (second) texts.push_back(encoder.encode(*second));
  return detail::tokenizing::encoder_input(*rules_, texts, longest);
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
