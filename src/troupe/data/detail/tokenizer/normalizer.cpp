#include "troupe/data/detail/tokenizer/normalizer.hpp"

#include <utf8proc.h>

#include "troupe/data/detail/tokenizer/character_sets.hpp"
#include "troupe/data/detail/tokenizer/characters.hpp"
#include "troupe/data/detail/tokenizer/fields.hpp"
#include "troupe/data/detail/tokenizer/normal_form.hpp"
#include "troupe/data/detail/tokenizer/precompiled.hpp"

namespace troupe::detail::tokenizing {
namespace {

/// What a character becomes; nothing if it stays.
using Changed = std::optional<std::string>;

Step changing_each(auto change) {
  return [change](const Piece& piece, const PieceSink& take) {
    Rewriter rewriter(piece);
    for (std::size_t at = 0; at < piece.text.size();) {
      const Character next = first_of(piece.text.substr(at));
      if (const Changed changed = change(next)) {
        rewriter.keep(at);
        rewriter.replace(at + next.length, *changed);
      }
      at += next.length;
    }
    take(rewriter.finish());
  };
}

Step dropping(const icu::UnicodeSet& set) { return replacing(one_of(set), ""); }

Changed plain_space(Character character) { return character.code != ' ' && is_space(character) ? " " : Changed(); }

Changed spaced_chinese(Character character) {
  return chinese_characters().contains(character.code) != 0 ? " " + utf8_of(character.code) + " " : Changed();
}

/// Whatever its neighbours are, so a final sigma is not told apart.
Changed lower_case(Character character) {
  if (character.code == U'İ') return "i\u0307";
  const std::int32_t lower = utf8proc_tolower(character.code);
  return lower != character.code ? utf8_of(lower) : Changed();
}

Step stripping(bool left, bool right) {
  return [left, right](const Piece& piece, const PieceSink& take) {
    const std::size_t begin = left && piece.start != Start::continued ? leading_space(piece.text) : 0;
    take(piece.slice(begin, piece.text.size() - (right ? trailing_space(piece.text.substr(begin)) : 0)));
  };
}

void add_bert_steps(const Json& step, std::vector<Step>& steps) {
  const bool lowers = flag(step, "lowercase", true);
  if (flag(step, "clean_text", true)) {
    steps.insert(steps.end(), {dropping(invisible_characters()), changing_each(plain_space)});
  }
  if (flag(step, "handle_chinese_chars", true)) steps.push_back(changing_each(spaced_chinese));
  if (flag(step, "strip_accents", lowers))
    steps.insert(steps.end(), {normal_form("NFD"), dropping(nonspacing_marks())});
  if (lowers) steps.push_back(changing_each(lower_case));
}

Step normalizer_step(const Json& step) {
  const std::string_view type = type_of(step);
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") return normal_form(type);
  if (type == "Lowercase") return changing_each(lower_case);
  if (type == "StripAccents") return dropping(combining_marks());
  if (type == "Strip") return stripping(flag(step, "strip_left"), flag(step, "strip_right"));
  if (type == "Precompiled") return precompiled(text_of(member(step, "precompiled_charsmap")));
  if (type == "Prepend") return prefixing(inserted_text(step, "prepend"), [](const Piece&) { return true; });
  if (type == "Replace") return replacing(read_pattern(step), inserted_text(step, "content"));
  unsupported(fmt::format("the normalizer {:?}", type));
}

}  // namespace

std::vector<Step> read_normalizer(const Json& stage) {
  std::vector<Step> steps;
  for (const Json* const step : steps_of(stage, "normalizers")) {
    if (type_of(*step) == "BertNormalizer") {
      add_bert_steps(*step, steps);
    } else {
      steps.push_back(normalizer_step(*step));
    }
  }
  return steps;
}

}  // namespace troupe::detail::tokenizing
