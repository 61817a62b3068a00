// Hugging Face's `tokenizers` takes the classes of its patterns from its regular expressions' tables of Unicode, and
// the digits that it sets apart from Rust's, which are newer. PCRE2 and utf8proc stand in for the two.

#include "troupe/data/detail/tokenizer/characters.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/format.h>
#include <pcre2.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>

namespace troupe::detail::tokenizing {
namespace {

/// The letter of a byte is its own character in Latin-1 if that is visible, and else the next from U+0100 on.
constexpr auto letter_codes = [] {
  std::array<std::int32_t, 256> codes{};
  for (std::int32_t byte = 0, spare = 256; byte < 256; ++byte) {
    codes[byte] = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD) ? byte : spare++;
  }
  return codes;
}();

std::size_t length_while(std::string_view text, const auto& holds) {
  std::size_t length = 0;
  for (Character next = first_of(text); next.code >= 0 && holds(next); next = first_of(text.substr(length))) {
    length += next.length;
  }
  return length;
}

}  // namespace

Character first_of(std::string_view text) {
  if (text.empty()) return {};
  if (static_cast<unsigned char>(text[0]) < 0x80) return {text[0], 1};
  utf8proc_int32_t code = 0;
  const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
  return length > 0 ? Character{code, static_cast<std::size_t>(length)} : Character{-1, 1};
}

Character last_of(std::string_view text) {
  for (std::size_t length = 1; length <= 4 && length <= text.size(); ++length) {
    const Character last = first_of(text.substr(text.size() - length));
    if (last.code >= 0 && last.length == length) return last;
  }
  return {-1, std::min<std::size_t>(text.size(), 1)};
}

std::string utf8_of(std::int32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  return {bytes.begin(), bytes.begin() + utf8proc_encode_char(code, bytes.data())};
}

bool is_space(Character character) {
  if (character.code < 0x80) return character.code == ' ' || (character.code >= '\t' && character.code <= '\r');
  const auto category = utf8proc_category(character.code);
  return category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP ||
         character.code == 0x85;
}

bool is_digit(Character character) {
  if (character.code < 0x80) return character.code >= '0' && character.code <= '9';
  const auto category = utf8proc_category(character.code);
  return category == UTF8PROC_CATEGORY_ND || category == UTF8PROC_CATEGORY_NL || category == UTF8PROC_CATEGORY_NO;
}

std::size_t valid_length(std::string_view text) {
  return length_while(text, [](Character) { return true; });
}

std::size_t leading_space(std::string_view text) { return length_while(text, is_space); }

std::size_t trailing_space(std::string_view text) {
  const std::size_t size = text.size();
  for (Character last = last_of(text); last.code >= 0 && is_space(last); last = last_of(text)) {
    text.remove_suffix(last.length);
  }
  return size - text.size();
}

std::string letters_of_bytes(std::string_view bytes) {
  std::string letters;
  for (const unsigned char byte : bytes) letters += utf8_of(letter_codes[byte]);
  return letters;
}

std::optional<std::string> bytes_of_letters(std::string_view letters) {
  std::string bytes;
  for (Character next = first_of(letters); next.length > 0; next = first_of(letters)) {
    const auto* const found = std::ranges::find(letter_codes, next.code);
    if (found == letter_codes.end()) return {};
    bytes += static_cast<char>(found - letter_codes.begin());
    letters.remove_prefix(next.length);
  }
  return bytes;
}

std::string unicode_versions() {
  std::array<char, 64> version{};
  pcre2_config(PCRE2_CONFIG_UNICODE_VERSION, version.data());
  return fmt::format("{} {}", version.data(), utf8proc_unicode_version());
}

}  // namespace troupe::detail::tokenizing
