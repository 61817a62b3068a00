#include "troupe/data/detail/tokenizer/normal_form.hpp"

#include <unicode/bytestream.h>
#include <unicode/edits.h>
#include <unicode/normalizer2.h>

#include <algorithm>
#include <limits>
#include <map>

#include "troupe/core/error.hpp"
#include "troupe/data/detail/tokenizer/character_sets.hpp"
#include "troupe/data/detail/tokenizer/characters.hpp"

namespace troupe::detail::tokenizing {
namespace {

/// In bytes. No language has so many marks on a letter.
constexpr std::size_t long_run_of_marks = 256;

icu::FilteredNormalizer2 icu_form(bool is_compatible, UNormalization2Mode mode) {
  UErrorCode status = U_ZERO_ERROR;
  const auto* const form = icu::Normalizer2::getInstance(nullptr, is_compatible ? "nfkc" : "nfc", mode, status);
  ensure(U_SUCCESS(status) != 0, "ICU has the normal forms");
  return {*form, characters_of_unicode_9()};
}

/// Decomposed, and in the order of their combining classes.
std::string sorted_marks(std::string_view marks, const icu::Normalizer2& decomposing) {
  std::map<std::uint8_t, icu::UnicodeString> by_class;
  for (Character next = first_of(marks); next.length > 0; next = first_of(marks = marks.substr(next.length))) {
    icu::UnicodeString parts;
    if (decomposing.getDecomposition(next.code, parts) == 0) parts.setTo(next.code);
    for (std::int32_t at = 0; at < parts.length(); at = parts.moveIndex32(at, 1)) {
      by_class[decomposing.getCombiningClass(parts.char32At(at))].append(parts.char32At(at));
    }
  }
  std::string sorted;
  for (const auto& [combining_class, alike] : by_class) alike.toUTF8String(sorted);
  return sorted;
}

/// ICU sorts the marks on a letter by insertion, which takes quadratic time unless they are in order already.
void sort_long_runs(const Piece& piece, const icu::Normalizer2& decomposing, const PieceSink& take) {
  if (piece.text.size() < long_run_of_marks) return take(piece);
  Rewriter rewriter(piece);
  for (std::size_t begin = 0, at = 0; at <= piece.text.size();) {
    const Character next = first_of(piece.text.substr(at));
    const bool ends_run = next.code < 0x300 || decomposing.hasBoundaryBefore(next.code) != 0;
    if (ends_run && at - begin >= long_run_of_marks) {
      rewriter.keep(begin);
      rewriter.replace(at, sorted_marks(piece.text.substr(begin, at - begin), decomposing));
    }
    at += std::max<std::size_t>(next.length, 1);
    if (ends_run) begin = at;
  }
  take(rewriter.finish());
}

void normalize_to(const icu::Normalizer2& form, const Piece& piece, const PieceSink& take) {
  if (piece.text.size() > std::numeric_limits<std::int32_t>::max()) {
    throw InputError("a text of 2 GiB or more cannot be normalized");
  }
  UErrorCode status = U_ZERO_ERROR;
  std::string normal;
  icu::StringByteSink sink(&normal);
  icu::Edits edits;
  form.normalizeUTF8(0, piece.text, sink, &edits, status);
  Rewriter rewriter(piece);
  for (auto change = edits.getFineChangesIterator(); change.next(status) != 0;) {
    rewriter.keep(change.sourceIndex());
    rewriter.replace(change.sourceIndex() + change.oldLength(),
                     std::string_view(normal).substr(change.destinationIndex(), change.newLength()));
  }
  ensure(U_SUCCESS(status) != 0, "ICU normalizes any UTF-8");
  take(rewriter.finish());
}

}  // namespace

Step normal_form(std::string_view name) {
  const bool is_compatible = name.starts_with("NFK");
  return [form = icu_form(is_compatible, name.ends_with('C') ? UNORM2_COMPOSE : UNORM2_DECOMPOSE),
          decomposing = icu_form(is_compatible, UNORM2_DECOMPOSE)](const Piece& piece, const PieceSink& take) {
    sort_long_runs(piece, decomposing, [&](const Piece& sorted) { normalize_to(form, sorted, take); });
  };
}

}  // namespace troupe::detail::tokenizing
