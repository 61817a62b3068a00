// Hugging Face's `tokenizers` takes letters and numbers in words from its regular expressions' tables of Unicode, and
// the digits that it sets apart from Rust's, which are newer. PCRE2 and utf8proc stand in for the two.

#include "troupe/data/detail/text/words.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/format.h>
#include <pcre2.h>
#include <utf8proc.h>

#include <array>

#include "troupe/core/error.hpp"

namespace troupe::detail {
namespace {

/// PCRE2's own \s would take U+180E for a space, which it has not been since Unicode 6.3.
constexpr std::string_view word_pattern = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\p{White_Space}\p{L}\p{N}]+)"
                                          R"(|\p{White_Space}+(?!\P{White_Space})|\p{White_Space}+)";

PCRE2_SPTR units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

const pcre2_code* word_code() {
  static const auto code = [] {
    int error = 0;
    PCRE2_SIZE where = 0;
    std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> made(
        pcre2_compile(units(word_pattern), word_pattern.size(), PCRE2_UTF | PCRE2_ANCHORED, &error, &where, nullptr),
        pcre2_code_free);
    ensure(made != nullptr, "PCRE2 knows Unicode's properties");
    pcre2_jit_compile(made.get(), PCRE2_JIT_COMPLETE);  // Where that fails, the pattern is interpreted.
    return made;
  }();
  return code.get();
}

struct Character {
  utf8proc_int32_t code = -1;  ///< -1 if there is none.
  std::size_t length = 0;
};

Character first_of(std::string_view text) {
  if (text.empty()) return {};
  if (static_cast<unsigned char>(text[0]) < 0x80) return {text[0], 1};
  utf8proc_int32_t code = 0;
  const auto length = utf8proc_iterate(units(text), std::ssize(text), &code);
  return length > 0 ? Character{code, static_cast<std::size_t>(length)} : Character{};
}

Character last_of(std::string_view text) {
  for (std::size_t length = 1; length <= 4 && length <= text.size(); ++length) {
    if (const Character last = first_of(text.substr(text.size() - length)); last.length == length) return last;
  }
  return {};
}

bool is_space(Character character) {
  if ((character.code >= '\t' && character.code <= '\r') || character.code == 0x85) return true;
  const auto category = utf8proc_category(character.code);
  return category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

bool is_digit(Character character) {
  if (character.code < 0x80) return character.code >= '0' && character.code <= '9';
  const auto category = utf8proc_category(character.code);
  return category == UTF8PROC_CATEGORY_ND || category == UTF8PROC_CATEGORY_NL || category == UTF8PROC_CATEGORY_NO;
}

std::size_t length_while(std::string_view text, const auto& holds) {
  std::size_t length = 0;
  for (Character next = first_of(text); next.length > 0 && holds(next); next = first_of(text.substr(length))) {
    length += next.length;
  }
  return length;
}

}  // namespace

struct WordFinder::Match {
  std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data{pcre2_match_data_create(1, nullptr),
                                                                           pcre2_match_data_free};
};

WordFinder::WordFinder() : match_(std::make_unique<Match>()) {}

WordFinder::~WordFinder() = default;

std::size_t WordFinder::word_length(std::string_view text) {
  pcre2_match_data* const data = match_->data.get();
  // PCRE2's own check would read all the rest of the text for each word.
  ensure(pcre2_match(word_code(), units(text), text.size(), 0, PCRE2_NO_UTF_CHECK, data, nullptr) > 0,
         "any text begins with a word");
  return pcre2_get_ovector_pointer(data)[1];
}

std::size_t valid_length(std::string_view text) {
  return length_while(text, [](Character) { return true; });
}

std::size_t run_length(std::string_view text, bool digits_one_by_one) {
  const Character first = first_of(text);
  const bool digits = is_digit(first);
  if (digits && digits_one_by_one) return first.length;
  return length_while(text, [&](Character next) { return is_digit(next) == digits; });
}

std::size_t leading_space(std::string_view text) { return length_while(text, is_space); }

std::size_t trailing_space(std::string_view text) {
  const std::size_t size = text.size();
  for (Character last = last_of(text); last.length > 0 && is_space(last); last = last_of(text)) {
    text.remove_suffix(last.length);
  }
  return size - text.size();
}

std::string unicode_versions() {
  std::array<char, 64> version{};
  pcre2_config(PCRE2_CONFIG_UNICODE_VERSION, version.data());
  return fmt::format("{} {}", version.data(), utf8proc_unicode_version());
}

}  // namespace troupe::detail
