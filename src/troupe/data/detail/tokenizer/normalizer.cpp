#include "troupe/data/detail/tokenizer/normalizer.hpp"

#include <unicode/bytestream.h>
#include <unicode/edits.h>
#include <unicode/normalizer2.h>
#include <unicode/uniset.h>

#include <limits>

#include "troupe/data/detail/tokenizer/fields.hpp"

namespace troupe::detail::tokenizing {
namespace {

/// `tokenizers` normalizes by the tables of Unicode 9, and so leaves later characters as they are.
const icu::UnicodeSet& characters_of_unicode_9() {
  static const icu::UnicodeSet characters = [] {
    UErrorCode status = U_ZERO_ERROR;
    icu::UnicodeSet set(u"[:age=9.0:]", status);
    ensure(U_SUCCESS(status) != 0, "ICU knows the ages of characters");
    set.freeze();
    return set;
  }();
  return characters;
}

Step unicode_form(const icu::Normalizer2* (*instance)(UErrorCode&)) {
  return [instance](const Piece& piece, const PieceSink& take) {
    if (piece.text.size() > std::numeric_limits<std::int32_t>::max()) {
      throw InputError("a text of 2 GiB or more cannot be normalized");
    }
    UErrorCode status = U_ZERO_ERROR;
    const icu::FilteredNormalizer2 form(*instance(status), characters_of_unicode_9());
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
  };
}

Step normalizer_step(const Json& step) {
  const std::string_view type = type_of(step);
  if (type == "NFC") return unicode_form(icu::Normalizer2::getNFCInstance);
  if (type == "NFD") return unicode_form(icu::Normalizer2::getNFDInstance);
  if (type == "NFKC") return unicode_form(icu::Normalizer2::getNFKCInstance);
  if (type == "NFKD") return unicode_form(icu::Normalizer2::getNFKDInstance);
  if (type == "Prepend") return prefixing(inserted_text(step, "prepend"), [](const Piece&) { return true; });
  if (type == "Replace") return replacing(read_pattern(step), inserted_text(step, "content"));
  unsupported(fmt::format("the normalizer {:?}", type));
}

}  // namespace

std::vector<Step> read_normalizer(const Json& stage) {
  std::vector<Step> steps;
  for (const Json* const step : steps_of(stage, "normalizers")) steps.push_back(normalizer_step(*step));
  return steps;
}

}  // namespace troupe::detail::tokenizing
