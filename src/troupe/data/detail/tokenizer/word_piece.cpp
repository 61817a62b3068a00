// WordPiece. A word is covered from its start with the longest tokens that fit. If that fails, all of it is unknown.

#include "troupe/data/detail/tokenizer/characters.hpp"
#include "troupe/data/detail/tokenizer/fields.hpp"
#include "troupe/data/detail/tokenizer/model.hpp"

namespace troupe::detail::tokenizing {
namespace {

class WordPiece final : public Model {
 public:
  explicit WordPiece(const Json& model)
      : vocabulary_(read_vocabulary(model)), prefix_(inserted_text(model, "continuing_subword_prefix")) {
    const Json& most = member(model, "max_input_chars_per_word");
    if (!most.is_number_unsigned()) throw InputError("its \"max_input_chars_per_word\" is not a whole number");
    most_characters_ = most.get<std::size_t>();
    unknown_ = read_unknown_token(model, vocabulary_);
    check_token_lengths(vocabulary_);
  }

  const Vocabulary& vocabulary() const override { return vocabulary_; }

  std::vector<WordToken> encode(std::string_view word) const override {
    if (std::cmp_greater(std::ranges::count_if(word, begins_character), most_characters_)) {
      return {{unknown_, word.size()}};
    }
    std::vector<WordToken> tokens;
    for (std::size_t at = 0; at < word.size(); at = tokens.back().end) {
      tokens.push_back(longest_token_at(word, at));
      if (tokens.back().id == no_token) return {{unknown_, word.size()}};
    }
    return tokens;
  }

 private:
  WordToken longest_token_at(std::string_view word, std::size_t begin) const {
    const std::string_view prefix = begin > 0 ? std::string_view(prefix_) : "";
    const std::string name = std::string(prefix).append(word.substr(begin, vocabulary_.longest()));
    for (std::size_t length = name.size(); length > prefix.size(); --length) {
      if (!begins_character(name[length])) continue;
      const std::int32_t id = vocabulary_.id_of(std::string_view(name).substr(0, length));
      if (id != no_token) return {id, begin + length - prefix.size()};
    }
    return {};
  }

  Vocabulary vocabulary_;
  std::string prefix_;  ///< Of each token that does not begin its word.
  std::size_t most_characters_ = 0;
  std::int32_t unknown_ = no_token;
};

}  // namespace

std::unique_ptr<const Model> read_word_piece(const Json& model, bool is_byte_level) {
  if (is_byte_level) unsupported("WordPiece after ByteLevel");
  return std::make_unique<WordPiece>(model);
}

}  // namespace troupe::detail::tokenizing
