#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "troupe/core/detail/json.hpp"
#include "troupe/data/detail/tokenizer/vocabulary.hpp"

namespace troupe::detail::tokenizing {

struct WordToken {
  std::int32_t id = no_token;
  std::size_t end = 0;  ///< In the word.
};

/// Turns a word into tokens. A new kind is a class, and a line in `reader_of_model`.
class Model {
 public:
  virtual ~Model() = default;

  virtual const Vocabulary& vocabulary() const = 0;

  virtual std::vector<WordToken> encode(std::string_view word) const = 0;

  /// Of the first part of `word` that has the same tokens on its own, whatever follows. Where no pre-tokenizer cuts a
  /// document into words, these parts are what is remembered, and where passages may end.
  virtual std::size_t part_length(std::string_view word) const { return word.size(); }
};

std::unique_ptr<const Model> read_bpe(const Json& model, bool is_byte_level);
std::unique_ptr<const Model> read_unigram(const Json& model, bool is_byte_level);
std::unique_ptr<const Model> read_word_piece(const Json& model, bool is_byte_level);

/// Older files leave it out.
std::string_view type_of_model(const Json& model);

/// From a "vocab" that gives each name its id.
Vocabulary read_vocabulary(const Json& model);

/// The id of its "unk_token".
std::int32_t read_unknown_token(const Json& model, const Vocabulary& vocabulary);

/// A model that tries each length of token at each place needs a limit on them.
void check_token_lengths(const Vocabulary& vocabulary);

}  // namespace troupe::detail::tokenizing
