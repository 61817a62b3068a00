#include "troupe/data/detail/tokenizer/added_tokens.hpp"

#include "troupe/data/detail/tokenizer/fields.hpp"

namespace troupe::detail::tokenizing {

void TokenFinder::add(std::string_view spelling, AddedToken token) {
  if (spelling.empty() || spelling.size() > longest) {
    throw InputError(fmt::format("an added token has {} bytes, expected 1 to {}", spelling.size(), longest));
  }
  initials_.set(static_cast<unsigned char>(spelling[0]));
  std::uint32_t node = 0;
  for (const unsigned char byte : spelling) {
    node = edges_.try_emplace(pair_key(node, byte), edges_.size() + 1).first->second;
  }
  token.length = spelling.size();
  ends_[node] = token;
}

const AddedToken* TokenFinder::walk(std::string_view text) const {
  const AddedToken* token = nullptr;
  std::uint32_t node = 0;
  for (const unsigned char byte : text) {
    const auto edge = edges_.find(pair_key(node, byte));
    if (edge == edges_.end()) break;
    node = edge->second;
    if (const auto end = ends_.find(node); end != ends_.end()) token = &end->second;
  }
  return token;
}

AddedTokens read_added_tokens(const Json& listed, const Vocabulary& of_model, std::span<const Step> normalizer) {
  if (!listed.is_null() && !listed.is_array()) throw InputError("its \"added_tokens\" are not a list");
  AddedTokens added;
  std::int32_t next = of_model.count();
  for (const Json& entry : listed) {
    const std::string_view name = text_of(member(entry, "content"));
    if (flag(entry, "single_word")) unsupported(fmt::format("the added token {:.100?} with single_word", name));
    const AddedToken token{.id = read_id(member(entry, "id"), name),
                           .takes_space_before = flag(entry, "lstrip"),
                           .takes_space_after = flag(entry, "rstrip"),
                           .is_special = flag(entry, "special")};
    std::string& spelling = added.spellings[token.id] = name;
    const bool is_normalized = flag(entry, "normalized");
    if (is_normalized) run_steps(normalizer, {name}, [&](const Piece& normal) { spelling = normal.text; });
    (is_normalized ? added.normalized : added.as_written).add(spelling, token);
    // Hugging Face's library numbers these itself, whatever the file says.
    const std::int32_t known = std::max(of_model.id_of(name), added.vocabulary.id_of(name));
    if (known != no_token ? token.id != known : token.id != next++ || of_model.name_of(token.id) != nullptr) {
      throw InputError(
          fmt::format("the added token {:.100?} has the id {}, which is taken or out of order", name, token.id));
    }
    added.vocabulary.add(name, token.id);
    if (token.is_special) added.special.add(name, token.id);
  }
  return added;
}

}  // namespace troupe::detail::tokenizing
