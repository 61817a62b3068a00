#pragma once

// Taking a cell apart from its ends.

#include <algorithm>
#include <initializer_list>
#include <string_view>

namespace troupe::detail::csv {

using Spellings = std::initializer_list<std::string_view>;

inline bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
inline bool is_ascii(char letter) { return (letter & 0x80) == 0; }
inline bool is_letter(char letter) { return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z'); }

/// Removes the first of `spellings` that `text` begins with, and tells whether there was one. Most cells have none, and
/// comparing letter by letter finds that sooner than a call of memcmp.
inline bool skip(std::string_view& text, Spellings spellings) {
  for (const std::string_view spelling : spellings) {
    if (std::ranges::mismatch(spelling, text).in1 != spelling.end()) continue;
    text.remove_prefix(spelling.size());
    return true;
  }
  return false;
}

inline bool skip_last(std::string_view& text, Spellings spellings) {
  for (const std::string_view spelling : spellings) {
    if (std::mismatch(spelling.rbegin(), spelling.rend(), text.rbegin(), text.rend()).first != spelling.rend())
      continue;
    text.remove_suffix(spelling.size());
    return true;
  }
  return false;
}

template <class Predicate>
std::string_view take_while(std::string_view& text, Predicate holds) {
  const std::string_view taken = text.substr(0, std::ranges::find_if_not(text, holds) - text.begin());
  text.remove_prefix(taken.size());
  return taken;
}

}  // namespace troupe::detail::csv
