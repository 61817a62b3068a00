// ICU has today's categories. The single characters below are those whose category has changed since.

#include "troupe/data/detail/tokenizer/character_sets.hpp"

#include "troupe/core/error.hpp"

namespace troupe::detail::tokenizing {
namespace {

/// Frozen, it is quick and any thread may use it.
struct FrozenSet {
  explicit FrozenSet(const char16_t* pattern) {
    UErrorCode status = U_ZERO_ERROR;
    set.applyPattern(pattern, status).freeze();
    ensure(U_SUCCESS(status) != 0, "ICU knows the ages and categories of characters");
  }

  icu::UnicodeSet set;
};

}  // namespace

const icu::UnicodeSet& characters_of_unicode_9() {
  static const FrozenSet frozen(u"[:age=9.0:]");
  return frozen.set;
}

const icu::UnicodeSet& invisible_characters() {
  static const FrozenSet frozen(uR"([[:Cc:][:Cf:][:Co:] & [:age=8.0:] - [\t\n\r] \uFFFD])");
  return frozen.set;
}

const icu::UnicodeSet& nonspacing_marks() {
  static const FrozenSet frozen(uR"([[:Mn:] & [:age=8.0:] - [\u1885\u1886\uA9BD\U000111C9] \u1734\U0001171E])");
  return frozen.set;
}

const icu::UnicodeSet& combining_marks() {
  static const FrozenSet frozen(uR"([[:M:] & [:age=9.0:] - [\U000111C9] \u1CF2\u1CF3])");
  return frozen.set;
}

const icu::UnicodeSet& punctuation() {
  static const FrozenSet frozen(uR"([[:P:] & [:age=8.0:] [[:S:] & [:ASCII:]] \u166D\U000111C9])");
  return frozen.set;
}

const icu::UnicodeSet& chinese_characters() {
  static const FrozenSet frozen(
      uR"([\u3400-\u4DBF \u4E00-\u9FFF \uF900-\uFAFF \U00020000-\U0002A6DF)"
      uR"( \U0002A700-\U0002B81F \U0002B920-\U0002CEAF \U0002F800-\U0002FA1F])");
  return frozen.set;
}

}  // namespace troupe::detail::tokenizing
