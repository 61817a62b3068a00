#include "troupe/data/detail/tokenizer/pre_tokenizer.hpp"

#include "troupe/data/detail/tokenizer/character_sets.hpp"
#include "troupe/data/detail/tokenizer/characters.hpp"
#include "troupe/data/detail/tokenizer/fields.hpp"

namespace troupe::detail::tokenizing {
namespace {

constexpr std::string_view words_of_gpt2 =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

Matches read_behavior(std::string_view name) {
  if (name == "Removed") return Matches::removed;
  if (name == "Isolated") return Matches::isolated;
  if (name == "MergedWithPrevious") return Matches::merged_with_previous;
  if (name == "MergedWithNext") return Matches::merged_with_next;
  if (name == "Contiguous") return Matches::contiguous;
  unsupported(fmt::format("Split with the behavior {:?}", name));
}

void add_split(const Json& step, PreTokenizer& made) {
  const Matches matches = read_behavior(text_of(member(step, "behavior")));
  made.steps.push_back(splitting(read_pattern(step), matches, flag(step, "invert")));
  made.only_cuts &= matches != Matches::removed;
}

void add_split_at_spaces(PreTokenizer& made) {
  made.steps.push_back(splitting(character_pattern(is_space), Matches::removed));
  made.only_cuts = false;
}

void add_byte_level(const Json& step, PreTokenizer& made) {
  if (flag(step, "add_prefix_space")) {
    made.steps.push_back(prefixing(" ", [](const Piece& piece) { return piece.text[0] != ' '; }));
    made.only_cuts = false;
  }
  if (flag(step, "use_regex", true)) made.steps.push_back(splitting(regex_pattern(words_of_gpt2), Matches::isolated));
  made.is_byte_level = true;
}

void add_metaspace(const Json& step, PreTokenizer& made) {
  const Metaspace options(step);
  const std::string& mark = options.replacement;
  made.steps.push_back(replacing(literal_pattern(" "), mark));
  if (options.prepend_scheme != "never") {
    made.steps.push_back(prefixing(mark, [mark, always = options.prepend_scheme == "always"](const Piece& piece) {
      return (always || piece.start == Start::of_text) && !piece.text.starts_with(mark);
    }));
  }
  if (flag(step, "split", true)) made.steps.push_back(splitting(literal_pattern(mark), Matches::merged_with_next));
  made.only_cuts = false;
}

}  // namespace

Metaspace::Metaspace(const Json& step)
    : replacement(text_of(member(step, "replacement"))), prepend_scheme(text_of(member(step, "prepend_scheme"))) {
  if (replacement.empty() || first_of(replacement).length != replacement.size()) {
    throw InputError(R"(the "replacement" of "Metaspace" is not one character)");
  }
  if (prepend_scheme.empty()) prepend_scheme = flag(step, "add_prefix_space", true) ? "always" : "never";
  if (prepend_scheme != "always" && prepend_scheme != "first" && prepend_scheme != "never") {
    unsupported(fmt::format("Metaspace with the prepend_scheme {:?}", prepend_scheme));
  }
}

PreTokenizer read_pre_tokenizer(const Json& stage) {
  PreTokenizer made;
  for (const Json* const step : steps_of(stage, "pretokenizers")) {
    const std::string_view type = type_of(*step);
    if (made.is_byte_level) unsupported(fmt::format("the pre-tokenizer {:?} after ByteLevel", type));
    if (type == "Split") {
      add_split(*step, made);
    } else if (type == "ByteLevel") {
      add_byte_level(*step, made);
    } else if (type == "Metaspace") {
      add_metaspace(*step, made);
    } else if (type == "Digits") {
      const Matches digits = flag(*step, "individual_digits") ? Matches::isolated : Matches::contiguous;
      made.steps.push_back(splitting(character_pattern(is_digit), digits));
    } else if (type == "WhitespaceSplit") {
      add_split_at_spaces(made);
    } else if (type == "BertPreTokenizer") {
      add_split_at_spaces(made);
      made.steps.push_back(splitting(one_of(punctuation()), Matches::isolated));
    } else {
      unsupported(fmt::format("the pre-tokenizer {:?}", type));
    }
  }
  return made;
}

}  // namespace troupe::detail::tokenizing
