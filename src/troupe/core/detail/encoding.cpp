#include "troupe/core/detail/encoding.hpp"

#include <fmt/format.h>
#include <uchardet/uchardet.h>
#include <unicode/ucnv.h>
#include <unicode/ucsdet.h>
#include <unicode/unistr.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>
#include <utility>

#include "troupe/core/detail/edition.hpp"
#include "troupe/core/error.hpp"

namespace troupe::detail {
namespace {

/// Null for a name that ICU does not know.
std::shared_ptr<UConverter> open_converter(const std::string& encoding) {
  UErrorCode status = U_ZERO_ERROR;
  std::shared_ptr<UConverter> converter(ucnv_open(encoding.c_str(), &status), ucnv_close);
  ucnv_setToUCallBack(converter.get(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &status);
  if (U_FAILURE(status)) converter.reset();
  return converter;
}

/// Appends UTF-8, up to the first fault. Returns whether there was none.
bool convert_block(UConverter* converter, std::string_view bytes, bool last, std::string& text) {
  std::u16string wide((2 * bytes.size()) + 8, 0);
  char16_t* end = wide.data();
  const char* next = bytes.data();
  UErrorCode status = U_ZERO_ERROR;
  ucnv_toUnicode(converter, &end, end + wide.size(), &next, next + bytes.size(), nullptr, last, &status);
  icu::UnicodeString(false, wide.data(), end - wide.data()).toUTF8String(text);
  return U_SUCCESS(status) != 0;
}

/// The best of ICU's matches whose name begins with `family`; empty if it is next to no match.
std::string ask_icu(std::string_view bytes, std::string_view family = "") {
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUCharsetDetectorPointer detector(ucsdet_open(&status));
  bytes = bytes.substr(0, 8000);
  ucsdet_setText(detector.getAlias(), bytes.data(), bytes.size(), &status);
  std::int32_t count = 0;
  const UCharsetMatch** const matches = ucsdet_detectAll(detector.getAlias(), &count, &status);
  for (std::int32_t i = 0; i < count && ucsdet_getConfidence(matches[i], &status) > 20; ++i) {
    std::string name = ucsdet_getName(matches[i], &status);
    if (name.starts_with(family)) return name;
  }
  return {};
}

std::string ask_uchardet(std::string_view bytes) {
  const std::unique_ptr<uchardet, decltype(&uchardet_delete)> detector(uchardet_new(), uchardet_delete);
  uchardet_handle_data(detector.get(), bytes.data(), bytes.size());
  uchardet_data_end(detector.get());
  return uchardet_get_charset(detector.get());
}

/// On a table with a few accents, ICU alone misreads one Western file in twenty and uchardet one in five. So uchardet
/// is believed on other scripts, and on Central European only if ICU does not say Western.
std::string find_code_page(std::string_view bytes) {
  static const std::set<std::string> other_scripts{"BIG5",         "EUC-JP",       "GB18030",     "ISO-8859-7",
                                                   "KOI8-R",       "SHIFT_JIS",    "UHC",         "WINDOWS-1251",
                                                   "WINDOWS-1253", "WINDOWS-1255", "WINDOWS-1256"};
  std::string guess = ask_uchardet(bytes);
  if (other_scripts.contains(guess)) return guess;
  const std::string other = ask_icu(bytes);
  const bool western = other == "ISO-8859-1" || other == "windows-1252";
  const bool central = guess == "WINDOWS-1250" || guess == "ISO-8859-2";
  if (central && !western) return "windows-1250";
  if (bytes.find_first_of("\x81\x8D\x8F\x90\x9D") == std::string_view::npos) return "windows-1252";
  // Windows-1252 lacks those bytes. Mac Roman, which neither library knows, has no small letters from 0xE0 on.
  const auto is_small_letter = [](char byte) { return static_cast<unsigned char>(byte) >= 0xE0; };
  return central && std::ranges::any_of(bytes, is_small_letter) ? "windows-1250" : "macintosh";
}

bool is_beyond_ascii(char byte) { return (byte & 0x80) != 0; }

std::string_view line_around(std::string_view bytes, std::size_t place) {
  bytes = bytes.substr(0, bytes.find_first_of("\r\n", place));
  return bytes.substr(bytes.find_last_of("\r\n") + 1);
}

std::string find_encoding(std::string_view block, const std::string& named) {
  auto length = std::ssize(block);  // A full block may end within a character.
  if (block.size() == TextDecoder::block_size) U8_TRUNCATE_IF_INCOMPLETE(block.data(), 0, length);
  if (block.find('\0') == std::string_view::npos && is_utf8(block.substr(0, length))) return "UTF-8";
  if (std::string wide = ask_icu(block, "UTF-"); !wide.empty() && wide != "UTF-8") return wide;
  if (!named.empty()) return named;
  const auto first = std::ranges::find_if(block, is_beyond_ascii) - block.begin();
  const auto last = block.rend() - std::find_if(block.rbegin(), block.rend(), is_beyond_ascii) - 1;
  if (first == std::ssize(block)) return "UTF-8";  // Its zero byte is refused.
  // UTF-8 that is damaged, or was joined to a file in a code page, is to be refused and not garbled.
  if (is_utf8(line_around(block, first)) || is_utf8(line_around(block, last))) return "UTF-8";
  return find_code_page(block.substr(std::max<std::ptrdiff_t>(first - 64, 0)));  // ICU looks only at the start.
}

}  // namespace

bool is_utf8(std::string_view text) {
  const char* const bytes = text.data();
  UChar32 code = 0;
  // NOLINTNEXTLINE(bugprone-inc-dec-in-conditions): ICU's macro.
  for (std::size_t at = 0; at < text.size() && code >= 0;) U8_NEXT(bytes, at, text.size(), code);
  return code >= 0;
}

bool is_encoding(const std::string& name) { return !name.empty() && open_converter(name) != nullptr; }

TextDecoder::TextDecoder(std::string origin, std::string encoding)
    : origin_(std::move(origin)),
      named_(encoding.empty() && is_first_edition() ? "windows-1252" : std::move(encoding)) {
  if (!named_.empty() && !is_encoding(named_)) {
    throw InputError(fmt::format("{}: the encoding {:.40?} is unknown", origin_, named_));
  }
}

std::string TextDecoder::decode(std::string_view block) {
  // Every byte of a corpus comes through here, so neither this test nor the count of lines branches on each.
  if (!converter_ && (block.find('\0') != std::string_view::npos ||
                      is_beyond_ascii(std::reduce(block.begin(), block.end(), '\0', std::bit_or<char>())))) {
    encoding_ = find_encoding(block, named_);
    converter_ = open_converter(encoding_);
  }
  std::string text(converter_ ? std::string_view() : block);
  const bool faultless = !converter_ || convert_block(converter_.get(), block, block.size() < block_size, text);
  if (std::exchange(at_start_, false) && text.starts_with("\uFEFF")) text.erase(0, 3);
  if (after_return_ || text.find('\r') != std::string::npos) change_line_ends(text);
  const std::size_t zero = text.find('\0');
  for (std::size_t at = text.find('\n'); at < zero; at = text.find('\n', at + 1)) ++line_;
  if (zero != std::string::npos) {
    throw InputError(fmt::format("{}:{}: this is not text: it holds a zero byte", origin_, line_));
  }
  if (!faultless) {
    throw InputError(fmt::format("{}:{}: this is not {}, so the file is damaged or mixes encodings; save it as UTF-8",
                                 origin_, line_, encoding_));
  }
  return text;
}

void TextDecoder::change_line_ends(std::string& text) {
  std::size_t length = 0;
  for (const char letter : text) {
    if (letter != '\n' || !after_return_) text[length++] = letter == '\r' ? '\n' : letter;
    after_return_ = letter == '\r';
  }
  text.resize(length);
}

std::string decode_text(std::string_view bytes, std::string_view origin) {
  TextDecoder decoder{std::string(origin)};
  std::string text;
  for (std::size_t at = 0; at <= bytes.size(); at += TextDecoder::block_size) {
    text += decoder.decode(bytes.substr(at, TextDecoder::block_size));
  }
  return text;
}

}  // namespace troupe::detail
