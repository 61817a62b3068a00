#include "troupe/core/detail/encoding.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>

#include "troupe/core/error.hpp"

namespace troupe::detail {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

bool is_character(char32_t code) { return code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF); }

/// The length of the UTF-8 sequence that `text` begins with, or 0 if there is none.
std::size_t sequence_length(std::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  if (first < 0x80) return 1;
  const std::size_t length = first >= 0xF0 ? 4 : first >= 0xE0 ? 3 : 2;
  if (first < 0xC2 || first > 0xF4 || text.size() < length) return 0;
  char32_t code = first & (0x7FU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return 0;
    code = (code << 6) | (next & 0x3F);
  }
  constexpr std::array<char32_t, 5> least = {0, 0, 0x80, 0x800, 0x10000};
  return code >= least[length] && is_character(code) ? length : 0;
}

void append_utf8(std::string& text, char32_t code) {
  const int trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr std::array<char32_t, 4> lead = {0, 0xC0, 0xE0, 0xF0};
  text += static_cast<char>(lead[trailing] | (code >> (6 * trailing)));
  for (int i = trailing - 1; i >= 0; --i) text += static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3F));
}

std::string with_line_feeds(std::string text) {
  std::size_t size = 0;
  bool after_return = false;
  for (const char letter : text) {
    if (letter != '\n' || !after_return) text[size++] = letter == '\r' ? '\n' : letter;
    after_return = letter == '\r';
  }
  text.resize(size);
  return text;
}

/// `before` is the text up to the fault.
[[noreturn]] void refuse(std::string_view origin, std::string_view before, std::string_view fault) {
  const auto line = 1 + std::ranges::count(with_line_feeds(std::string(before)), '\n');
  throw InputError(fmt::format("{}:{}: {}", origin, line, fault));
}

struct WideEncoding {
  std::size_t width = 2;
  bool big_endian = false;
};

/// Without a mark, the zero bytes around a first character below U+0100 tell.
std::optional<WideEncoding> wide_encoding(std::string_view bytes) {
  if (bytes.size() < 2) return {};
  if (bytes.size() >= 4) {
    if (bytes.starts_with("\xFF\xFE\0\0"sv) || bytes.substr(1, 3) == "\0\0\0"sv) return WideEncoding{4, false};
    if (bytes.starts_with("\0\0\xFE\xFF"sv) || bytes.starts_with("\0\0\0"sv)) return WideEncoding{4, true};
  }
  if (bytes.starts_with("\xFF\xFE") || bytes[1] == 0) return WideEncoding{2, false};
  if (bytes.starts_with("\xFE\xFF") || bytes[0] == 0) return WideEncoding{2, true};
  return {};
}

std::string from_wide(std::string_view bytes, WideEncoding encoding, std::string_view origin) {
  std::string text;
  const auto broken = [&] {
    refuse(origin, text, fmt::format("this is not text, or UTF-{} that is damaged or cut off", 8 * encoding.width));
  };
  const auto next_unit = [&] {
    if (bytes.size() < encoding.width) broken();
    char32_t unit = 0;
    for (std::size_t i = 0; i < encoding.width; ++i) {
      unit = (unit << 8) | static_cast<unsigned char>(bytes[encoding.big_endian ? i : encoding.width - 1 - i]);
    }
    bytes.remove_prefix(encoding.width);
    return unit;
  };
  while (!bytes.empty()) {
    char32_t code = next_unit();
    if (encoding.width == 2 && code >= 0xD800 && code < 0xDC00) {
      const char32_t low = next_unit();
      if (low < 0xDC00 || low > 0xDFFF) broken();
      code = 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
    }
    if (!is_character(code)) broken();
    append_utf8(text, code);
  }
  return text;
}

std::string from_windows_1252(std::string_view bytes) {
  // Only 0x80 to 0x9F differ from Latin-1.
  constexpr std::u16string_view own = u"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8DŽ\x8F\x90‘’“”•–—˜™š›œ\x9DžŸ";
  static_assert(own.size() == 32);
  std::string text;
  for (const char letter : bytes) {
    const auto byte = static_cast<unsigned char>(letter);
    append_utf8(text, byte >= 0x80 && byte < 0xA0 ? own[byte - 0x80] : byte);
  }
  return text;
}

/// Windows-1252 makes a valid sequence by chance where a word ends in a symbol, as in “groß”. But it hardly ever makes
/// those of accented letters, punctuation or emoji, nor two in a row, as other scripts do.
bool is_sign_of_utf8(std::string_view text, std::size_t length) {
  if (length < 2) return false;
  if ("\xC2\xC3\xC4\xC5\xE2\xF0"sv.find(text[0]) != std::string_view::npos) return true;
  return length < text.size() && sequence_length(text.substr(length)) > 1;
}

std::string from_narrow(std::string_view bytes, std::string_view origin) {
  std::optional<std::size_t> first_stray;
  std::size_t strays = 0;
  std::size_t signs = 0;
  for (std::size_t at = 0; at < bytes.size();) {
    const std::size_t length = sequence_length(bytes.substr(at));
    if (length == 0 && strays++ == 0) first_stray = at;
    if (is_sign_of_utf8(bytes.substr(at), length)) ++signs;
    at += std::max<std::size_t>(length, 1);
  }
  if (!first_stray) return std::string(bytes);
  if (signs * 50 > strays || bytes.starts_with(byte_order_mark)) {
    refuse(origin, bytes.substr(0, *first_stray), "this is not UTF-8, but other parts are; save the file as UTF-8");
  }
  return from_windows_1252(bytes);
}

void refuse_zeros(std::string_view text, std::string_view origin) {
  if (const std::size_t zero = text.find('\0'); zero != std::string_view::npos) {
    refuse(origin, text.substr(0, zero), "this is not text: it holds a zero byte");
  }
}

}  // namespace

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const std::size_t length = sequence_length(text);
    if (length == 0) return false;
    text.remove_prefix(length);
  }
  return true;
}

std::string decode_text(std::string_view bytes, std::string_view origin) {
  const auto wide = wide_encoding(bytes);
  std::string text = wide ? from_wide(bytes, *wide, origin) : std::string();
  refuse_zeros(wide ? text : bytes, origin);
  if (!wide) text = from_narrow(bytes, origin);
  if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
  return with_line_feeds(std::move(text));
}

}  // namespace troupe::detail
