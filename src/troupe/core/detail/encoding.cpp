#include "troupe/core/detail/encoding.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>

#include "troupe/core/error.hpp"

namespace troupe::detail {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
constexpr std::string_view zero_byte = "this is not text: it holds a zero byte";

bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

bool is_character(char32_t code) { return code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF); }

void append_utf8(std::string& text, char32_t code) {
  const int trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr std::array<char32_t, 4> lead = {0, 0xC0, 0xE0, 0xF0};
  text += static_cast<char>(lead[trailing] | (code >> (6 * trailing)));
  for (int i = trailing - 1; i >= 0; --i) text += static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3F));
}

[[noreturn]] void refuse(std::string_view origin, std::int64_t line, std::string_view fault) {
  throw InputError(fmt::format("{}:{}: {}", origin, line, fault));
}

/// The line on which `bytes` end.
std::int64_t last_line(std::string_view bytes) {
  std::int64_t line = 1;
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    if (bytes[at] == '\r' || (bytes[at] == '\n' && (at == 0 || bytes[at - 1] != '\r'))) ++line;
  }
  return line;
}

/// Takes UTF-8, and hands it on in pieces, with line feeds and without a byte-order mark.
class Pieces {
 public:
  using Take = std::function<void(std::string_view)>;
  static constexpr std::size_t size = 1 << 20;

  Pieces(std::string_view origin, const Take& take) : origin_(origin), take_(take) {}

  void add(char32_t code) {
    append_utf8(piece_, code);
    if (piece_.size() >= size) flush();
  }

  void add(std::string_view text) {
    while (!text.empty()) {
      std::size_t length = std::min(size, text.size());
      while (length < text.size() && is_continuation(text[length])) ++length;
      piece_ += text.substr(0, length);
      text.remove_prefix(length);
      flush();
    }
  }

  void flush() {
    if (std::exchange(at_start_, false) && piece_.starts_with(byte_order_mark)) piece_.erase(0, byte_order_mark.size());
    if (after_return_ || piece_.find('\r') != std::string::npos) change_line_ends();
    const std::size_t zero = piece_.find('\0');
    line_ += std::ranges::count(std::string_view(piece_).substr(0, zero), '\n');
    if (zero != std::string::npos) refuse(origin_, line_, zero_byte);
    if (!piece_.empty()) take_(piece_);
    piece_.clear();
  }

  /// For a fault that follows what has been added.
  [[noreturn]] void refuse_next(std::string_view fault) {
    change_line_ends();
    refuse(origin_, line_ + std::ranges::count(piece_, '\n'), fault);
  }

 private:
  void change_line_ends() {
    std::size_t length = 0;
    for (const char letter : piece_) {
      if (letter != '\n' || !after_return_) piece_[length++] = letter == '\r' ? '\n' : letter;
      after_return_ = letter == '\r';
    }
    piece_.resize(length);
  }

  std::string_view origin_;
  const Take& take_;
  std::string piece_;
  std::int64_t line_ = 1;
  bool at_start_ = true;
  bool after_return_ = false;
};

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

void from_wide(std::string_view bytes, WideEncoding encoding, Pieces& text) {
  const auto broken = [&] {
    text.refuse_next(fmt::format("this is not text, or UTF-{} that is damaged or cut off", 8 * encoding.width));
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
    text.add(code);
  }
}

void from_windows_1252(std::string_view bytes, Pieces& text) {
  // Only 0x80 to 0x9F differ from Latin-1.
  constexpr std::u16string_view own = u"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8DŽ\x8F\x90‘’“”•–—˜™š›œ\x9DžŸ";
  static_assert(own.size() == 32);
  for (const char letter : bytes) {
    const auto byte = static_cast<unsigned char>(letter);
    text.add(byte >= 0x80 && byte < 0xA0 ? own[byte - 0x80] : byte);
  }
}

/// Windows-1252 makes a valid sequence by chance where a word ends in a symbol, as in “groß”. But it hardly ever makes
/// those of accented letters, punctuation or emoji, nor two in a row, as other scripts do.
bool is_sign_of_utf8(std::string_view text, std::size_t length) {
  if (length < 2) return false;
  if ("\xC2\xC3\xC4\xC5\xE2\xF0"sv.find(text[0]) != std::string_view::npos) return true;
  return length < text.size() && sequence_length(text.substr(length)) > 1;
}

/// The place of the first byte from `at` on that is not ASCII.
std::size_t skip_ascii(std::string_view bytes, std::size_t at) {
  for (std::uint64_t word = 0; at + sizeof word <= bytes.size(); at += sizeof word) {
    std::memcpy(&word, bytes.data() + at, sizeof word);
    if ((word & 0x8080808080808080) != 0) break;
  }
  while (at < bytes.size() && (bytes[at] & 0x80) == 0) ++at;
  return at;
}

/// In the languages of Windows-1252, letters beyond ASCII seldom stand three in a row. In Cyrillic, Greek, Arabic or
/// Chinese code pages most do.
bool is_another_script(std::string_view bytes) {
  std::size_t high = 0;
  std::size_t in_runs = 0;
  std::size_t run = 0;
  for (const char letter : bytes) {
    run = static_cast<unsigned char>(letter) >= 0xA1 ? run + 1 : 0;
    high += run > 0 ? 1 : 0;
    in_runs += run >= 3 ? 1 : 0;
  }
  return in_runs >= 8 && 4 * in_runs > high;
}

void from_narrow(std::string_view bytes, std::string_view origin, Pieces& text) {
  if (const std::size_t zero = bytes.find('\0'); zero != std::string_view::npos) {
    refuse(origin, last_line(bytes.substr(0, zero)), zero_byte);
  }
  std::optional<std::size_t> first_stray;
  std::size_t strays = 0;
  std::size_t signs = 0;
  for (std::size_t at = skip_ascii(bytes, 0); at < bytes.size();) {
    const std::size_t length = sequence_length(bytes.substr(at));
    if (length == 0 && strays++ == 0) first_stray = at;
    if (is_sign_of_utf8(bytes.substr(at), length)) ++signs;
    at = skip_ascii(bytes, at + std::max<std::size_t>(length, 1));
  }
  if (!first_stray) {
    text.add(bytes);
  } else if (signs * 50 > strays || bytes.starts_with(byte_order_mark)) {
    refuse(origin, last_line(bytes.substr(0, *first_stray)),
           "this is not UTF-8, but other parts are; save the file as UTF-8");
  } else if (is_another_script(bytes)) {
    refuse(origin, last_line(bytes.substr(0, *first_stray)),
           "this is neither UTF-8 nor Windows-1252, but seems to be in another script's code page; save it as UTF-8");
  } else {
    from_windows_1252(bytes, text);
  }
}

}  // namespace

std::size_t sequence_length(std::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  if (first < 0x80) return 1;
  const std::size_t length = first >= 0xF0 ? 4 : first >= 0xE0 ? 3 : 2;
  if (first < 0xC2 || first > 0xF4 || text.size() < length) return 0;
  char32_t code = first & (0x7FU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if (!is_continuation(next)) return 0;
    code = (code << 6) | (next & 0x3F);
  }
  constexpr std::array<char32_t, 5> least = {0, 0, 0x80, 0x800, 0x10000};
  return code >= least[length] && is_character(code) ? length : 0;
}

bool is_utf8(std::string_view text) {
  for (std::size_t at = skip_ascii(text, 0); at < text.size();) {
    const std::size_t length = sequence_length(text.substr(at));
    if (length == 0) return false;
    at = skip_ascii(text, at + length);
  }
  return true;
}

void decode_text(std::string_view bytes, std::string_view origin, const std::function<void(std::string_view)>& take) {
  Pieces text(origin, take);
  if (const auto wide = wide_encoding(bytes)) {
    from_wide(bytes, *wide, text);
  } else {
    from_narrow(bytes, origin, text);
  }
  text.flush();
}

std::string decode_text(std::string_view bytes, std::string_view origin) {
  std::string text;
  text.reserve(bytes.size());
  decode_text(bytes, origin, [&](std::string_view piece) { text += piece; });
  return text;
}

}  // namespace troupe::detail
