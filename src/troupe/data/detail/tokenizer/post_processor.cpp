#include "troupe/data/detail/tokenizer/post_processor.hpp"

#include "troupe/data/detail/tokenizer/fields.hpp"

namespace troupe::detail::tokenizing {
namespace {

std::int32_t read_special_id(const Json& id, const TokenizerRules& rules) {
  if (!id.is_number_unsigned() || id >= rules.size || rules.name_of(id.get<std::int32_t>()) == nullptr) {
    throw InputError(fmt::format("its post-processor adds the id {:.20}, which no token has", id.dump()));
  }
  return id.get<std::int32_t>();
}

void read_template(const Json& step, TokenizerRules& rules) {
  std::vector<std::int32_t> before;
  int texts = 0;
  for (const Json& piece : member(step, "single")) {
    if (piece.contains("Sequence")) ++texts;
    const std::string_view name = text_of(member(member(piece, "SpecialToken"), "id"));
    for (const Json& id : member(member(member(step, "special_tokens"), name), "ids")) {
      (texts == 0 ? before : rules.after_text).push_back(read_special_id(id, rules));
    }
  }
  if (texts != 1) throw InputError("the template of its post-processor does not hold the text once");
  rules.before_text.insert(rules.before_text.begin(), before.begin(), before.end());
}

}  // namespace

void read_post_processor(const Json& stage, TokenizerRules& rules) {
  for (const Json* const step : steps_of(stage, "processors")) {
    const std::string_view type = type_of(*step);
    if (type == "TemplateProcessing") {
      read_template(*step, rules);
    } else if (type == "RobertaProcessing" || type == "BertProcessing") {
      const auto id_of = [&](const Json& pair) { return read_special_id(pair.empty() ? pair : pair.back(), rules); };
      rules.before_text.insert(rules.before_text.begin(), id_of(member(*step, "cls")));
      rules.after_text.push_back(id_of(member(*step, "sep")));
    } else if (type != "ByteLevel") {
      unsupported(fmt::format("the post-processor {:?}", type));
    }
  }
}

}  // namespace troupe::detail::tokenizing
