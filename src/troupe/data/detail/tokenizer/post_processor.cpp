#include "troupe/data/detail/tokenizer/post_processor.hpp"

#include <array>

#include "troupe/data/detail/tokenizer/fields.hpp"

namespace troupe::detail::tokenizing {
namespace {

std::int32_t read_special_id(const Json& id, const TokenizerRules& rules) {
  if (!id.is_number_unsigned() || id >= rules.size || rules.name_of(id.get<std::int32_t>()) == nullptr) {
    throw InputError(fmt::format("its post-processor adds the id {:.20}, which no token has", id.dump()));
  }
  return id.get<std::int32_t>();
}

std::int32_t read_type(const Json& piece) {
  const Json& type = member(piece, "type_id");
  if (type.is_null()) return 0;
  if (!type.is_number_unsigned() || type > 255) {
    throw InputError(fmt::format("its post-processor has the type_id {:.20}, expected 0 to 255", type.dump()));
  }
  return type.get<std::int32_t>();
}

Template read_template(const Json& step, std::string_view name, const TokenizerRules& rules) {
  constexpr std::size_t most_slots = 1024;
  Template slots;
  for (const Json& piece : member(step, name)) {
    if (piece.contains("Sequence")) {
      const Json& text = piece["Sequence"];
      slots.push_back({.text = member(text, "id") == "B" ? 1 : 0, .type = read_type(text)});
      continue;
    }
    const Json& special = member(piece, "SpecialToken");
    const Json& ids = member(member(member(step, "special_tokens"), text_of(member(special, "id"))), "ids");
    for (const Json& id : ids) slots.push_back({.token = read_special_id(id, rules), .type = read_type(special)});
    if (slots.size() > most_slots) unsupported(fmt::format("a template of more than {} tokens", most_slots));
  }
  return slots;
}

bool is_text(const Slot& slot) { return slot.token == no_token; }

/// Whether it has each of so many texts once, and no other.
bool holds_texts(const Template& slots, int count) {
  std::array<int, 2> found{};
  for (const Slot& slot : slots) found[slot.text] += is_text(slot) ? 1 : 0;
  return found == std::array{1, count - 1};
}

/// For a text, and for a pair.
std::pair<Template, Template> templates_of(const Json& step, const TokenizerRules& rules) {
  const std::string_view type = type_of(step);
  if (type == "TemplateProcessing") return {read_template(step, "single", rules), read_template(step, "pair", rules)};
  if (type != "RobertaProcessing" && type != "BertProcessing") {
    unsupported(fmt::format("the post-processor {:?}", type));
  }
  const auto slot_of = [&](const Json& pair) {
    return Slot{read_special_id(pair.empty() ? pair : pair.back(), rules)};
  };
  const Slot cls = slot_of(member(step, "cls"));
  const Slot sep = slot_of(member(step, "sep"));
  const Slot first;
  if (type == "RobertaProcessing") return {{cls, first, sep}, {cls, first, sep, sep, {.text = 1}, sep}};
  return {{cls, first, sep}, {cls, first, sep, {.text = 1, .type = 1}, {.token = sep.token, .type = 1}}};
}

}  // namespace

void read_post_processor(const Json& stage, TokenizerRules& rules) {
  for (bool is_first = true; const Json* const step : steps_of(stage, "processors")) {
    if (type_of(*step) == "ByteLevel") continue;
    auto [for_text, for_pair] = templates_of(*step, rules);
    if (!holds_texts(for_text, 1)) throw InputError("the template of its post-processor does not hold the text once");
    if (!is_first) {  // It goes around what the earlier ones have made.
      const auto place = for_text.erase(std::ranges::find_if(for_text, is_text));
      for_text.insert(place, rules.for_text.begin(), rules.for_text.end());
    }
    rules.for_text = std::move(for_text);
    rules.for_pair = std::exchange(is_first, false) && holds_texts(for_pair, 2) ? std::move(for_pair) : Template();
  }
  for (auto* side = &rules.before_text; const Slot& slot : rules.for_text) {
    if (is_text(slot)) {
      side = &rules.after_text;
    } else {
      side->push_back(slot.token);
    }
  }
}

}  // namespace troupe::detail::tokenizing
