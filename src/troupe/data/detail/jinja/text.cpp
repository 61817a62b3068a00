#include "troupe/data/detail/jinja/text.hpp"

#include <unicode/locid.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <cstring>

#include "troupe/data/detail/jinja/limits.hpp"

namespace troupe::detail::jinja {
namespace {

/// `drops` gets a character and its bytes.
template <class Drops>
std::string_view strip_while(std::string_view text, Ends ends, const Drops& drops) {
  while (ends != Ends::right && !text.empty()) {
    std::size_t size = 0;
    const char32_t character = next_character(text, size);
    if (!drops(character, text.substr(0, size))) break;
    text.remove_prefix(size);
  }
  while (ends != Ends::left && !text.empty()) {
    std::size_t begin = text.size() - 1;
    while (begin > 0 && U8_IS_TRAIL(text[begin])) --begin;
    std::size_t end = begin;
    const char32_t character = next_character(text, end);
    if (end != text.size() || !drops(character, text.substr(begin))) break;
    text.remove_suffix(end - begin);
  }
  return text;
}

Text in_case(const Text& text, bool upper) {
  return text.transformed([&](std::string_view bytes) {
    auto units = icu::UnicodeString::fromUTF8(bytes);
    std::string changed;
    (upper ? units.toUpper(icu::Locale::getRoot()) : units.toLower(icu::Locale::getRoot())).toUTF8String(changed);
    return changed;
  });
}

}  // namespace

Text::Text(std::string_view bytes, std::size_t source) : Text(bytes) {
  if (!bytes.empty()) quotes_.push_back({0, bytes.size(), source});
}

std::span<const Quote> Text::quotes(std::size_t begin, std::size_t end) const {
  if (begin >= end) return {};
  const auto first = std::ranges::upper_bound(quotes_, begin, {}, &Quote::end);
  return {first, std::ranges::lower_bound(first, quotes_.end(), end, {}, &Quote::begin)};
}

Text& Text::operator+=(std::string_view bytes) {
  if (bytes_.size() + bytes.size() > largest_text) {
    throw Fault("a text is longer than the limit of {} MiB", largest_text >> 20);
  }
  spend_on_bytes(bytes.size());
  bytes_ += bytes;
  return *this;
}

Text& Text::operator+=(const Text& other) {
  const std::size_t shift = size();
  spend(other.quotes_.size());
  *this += other.view();
  for (const auto& [begin, end, source] : other.quotes_) {
    if (!quotes_.empty() && quotes_.back().end == shift + begin && quotes_.back().source == source) {
      quotes_.back().end = shift + end;
    } else {
      quotes_.push_back({shift + begin, shift + end, source});
    }
  }
  return *this;
}

Text Text::slice(std::size_t begin, std::size_t end) const {
  end = std::min(end, size());
  Text part(view().substr(begin, end - begin));
  for (const Quote& quote : quotes(begin, end)) {
    part.quotes_.push_back({std::max(quote.begin, begin) - begin, std::min(quote.end, end) - begin, quote.source});
  }
  spend(part.quotes_.size());
  return part;
}

Text Text::transformed(const std::function<std::string(std::string_view)>& change) const {
  spend(size() / 8);
  Text changed;
  std::size_t done = 0;
  for (const auto& [begin, end, source] : quotes_) {
    changed += change(view().substr(done, begin - done));
    changed += Text(change(view().substr(begin, end - begin)), source);
    done = end;
  }
  changed += change(view().substr(done));
  return changed;
}

char32_t next_character(std::string_view text, std::size_t& at) {
  UChar32 character = 0;
  U8_NEXT_OR_FFFD(text.data(), at, text.size(), character);  // NOLINT(bugprone-*): ICU's macro.
  return character;
}

void append_character(std::string& text, char32_t character) {
  icu::UnicodeString(static_cast<UChar32>(character)).toUTF8String(text);
}

std::size_t count_characters(std::string_view text) {
  spend_on_bytes(text.size());
  std::size_t count = 0;
  for (std::size_t at = 0; at < text.size(); ++count) next_character(text, at);
  return count;
}

bool is_space(char32_t character) {
  return u_isUWhiteSpace(static_cast<UChar32>(character)) != 0 || (character >= 0x1C && character <= 0x1F);
}

std::string_view stripped(std::string_view text, Ends ends) {
  const std::string_view rest =
      strip_while(text, ends, [](char32_t character, std::string_view /*bytes*/) { return is_space(character); });
  spend((text.size() - rest.size()) / 8);
  return rest;
}

std::string_view stripped(std::string_view text, Ends ends, std::string_view characters) {
  return strip_while(text, ends, [&](char32_t /*character*/, std::string_view bytes) {
    return find_text(characters, bytes) != std::string_view::npos;
  });
}

std::size_t find_text(std::string_view text, std::string_view part, std::size_t from) {
  if (from > text.size() || part.size() > text.size() - from) return std::string_view::npos;
  if (part.empty()) return from;
  const auto* found =
      static_cast<const char*>(memmem(text.data() + from, text.size() - from, part.data(), part.size()));
  const std::size_t place = found != nullptr ? found - text.data() : std::string_view::npos;
  spend_on_bytes(std::min(place, text.size()) - from + part.size());
  return place;
}

Text upper_case(const Text& text) { return in_case(text, true); }
Text lower_case(const Text& text) { return in_case(text, false); }

}  // namespace troupe::detail::jinja
