#pragma once

// The sets of characters by which `tokenizers` normalizes and cuts text. Its tables are those of Unicode 8 and 9, and
// models were trained with them, so later characters are in none.

#include <unicode/uniset.h>

#include "troupe/data/detail/tokenizer/pattern.hpp"

namespace troupe::detail::tokenizing {

/// Those that the normal forms change or reorder.
const icu::UnicodeSet& characters_of_unicode_9();

/// What BERT drops: controls but for tabs and line ends, formats, private use, and U+FFFD.
const icu::UnicodeSet& invisible_characters();

/// What BERT takes for accents.
const icu::UnicodeSet& nonspacing_marks();

/// What StripAccents takes for accents.
const icu::UnicodeSet& combining_marks();

/// With all the signs of ASCII.
const icu::UnicodeSet& punctuation();

/// Those of which BERT makes a word each.
const icu::UnicodeSet& chinese_characters();

/// Matches each character of one of these sets.
inline Pattern one_of(const icu::UnicodeSet& set) {
  return character_pattern([&set](Character character) { return set.contains(character.code) != 0; });
}

}  // namespace troupe::detail::tokenizing
