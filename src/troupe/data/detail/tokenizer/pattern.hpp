#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "troupe/core/detail/json.hpp"
#include "troupe/data/detail/tokenizer/characters.hpp"
#include "troupe/data/tokenizer.hpp"

namespace troupe::detail::tokenizing {

/// Finds the first match in `text`, which is UTF-8, from a place on. No match is empty; without one, both ends of the
/// range are the end of the text.
using Pattern = std::function<data::ByteRange(std::string_view text, std::size_t from)>;

Pattern literal_pattern(std::string literal);

/// Each character for which `holds`.
Pattern character_pattern(auto holds) {
  return [holds](std::string_view text, std::size_t from) {
    Character next = first_of(text.substr(from));
    for (; next.length > 0 && !holds(next); next = first_of(text.substr(from))) from += next.length;
    return data::ByteRange{from, from + next.length};
  };
}

/// In the syntax of Oniguruma, which `tokenizers` uses. What PCRE2 would read differently is refused.
Pattern regex_pattern(std::string_view regex);

/// The "pattern" of a step: {"String": ...} or {"Regex": ...}.
Pattern read_pattern(const Json& step);

}  // namespace troupe::detail::tokenizing
