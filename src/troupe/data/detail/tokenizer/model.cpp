#include "troupe/data/detail/tokenizer/model.hpp"

#include "troupe/data/detail/tokenizer/fields.hpp"

namespace troupe::detail::tokenizing {

std::string_view type_of_model(const Json& model) {
  if (const std::string_view type = type_of(model); !type.empty()) return type;
  return model.contains("merges") ? "BPE" : model.contains("unk_id") ? "Unigram" : "WordPiece";
}

Vocabulary read_vocabulary(const Json& model) {
  const Json& listed = member(model, "vocab");
  if (!listed.is_object() || listed.empty()) throw InputError("its model has no \"vocab\"");
  Vocabulary vocabulary;
  vocabulary.reserve(listed.size());
  for (const auto& [name, number] : listed.get_ref<const Json::object_t&>()) {
    const std::int32_t id = read_id(number, name);
    if (!vocabulary.add(name, id)) throw InputError(fmt::format("{:.100?} has the id {} of another token", name, id));
  }
  return vocabulary;
}

std::int32_t read_unknown_token(const Json& model, const Vocabulary& vocabulary) {
  const std::string_view name = text_of(member(model, "unk_token"));
  const std::int32_t id = vocabulary.id_of(name);
  if (id == no_token) throw InputError(fmt::format("its unk_token {:.100?} is not in its vocabulary", name));
  return id;
}

void check_token_lengths(const Vocabulary& vocabulary) {
  constexpr std::size_t limit = 1024;
  if (vocabulary.longest() > limit) {
    throw InputError(fmt::format("a token has {} bytes, more than the limit of {}", vocabulary.longest(), limit));
  }
}

}  // namespace troupe::detail::tokenizing
