// SentencePiece's unigram model. Each token has a score, and a word is cut into those with the highest sum.

#include "troupe/data/detail/tokenizer/characters.hpp"
#include "troupe/data/detail/tokenizer/fields.hpp"
#include "troupe/data/detail/tokenizer/model.hpp"

namespace troupe::detail::tokenizing {
namespace {

/// How far a character without a token scores below the worst token.
constexpr double penalty_of_unknown = 10;

class Unigram final : public Model {
 public:
  explicit Unigram(const Json& model) {
    const Json& listed = member(model, "vocab");
    if (!listed.is_array() || listed.empty()) throw InputError("its model has no \"vocab\"");
    vocabulary_.reserve(listed.size());
    for (const Json& entry : listed) {
      if (!entry.is_array() || entry.size() != 2 || !entry[0].is_string() || !entry[1].is_number()) {
        throw InputError(fmt::format("entry {} of its \"vocab\" is not a token with a score", scores_.size()));
      }
      vocabulary_.add(text_of(entry[0]), read_id(scores_.size(), text_of(entry[0])));
      scores_.push_back(entry[1].get<double>());
    }
    check_token_lengths(vocabulary_);
    const Json& unknown = member(model, "unk_id");
    if (!unknown.is_number_unsigned() || unknown >= scores_.size()) {
      throw InputError(fmt::format("its \"unk_id\" is {:.20}, expected the id of a token", unknown.dump()));
    }
    unknown_ = unknown.get<std::int32_t>();
    score_of_unknown_ = std::ranges::min(scores_) - penalty_of_unknown;
  }

  const Vocabulary& vocabulary() const override { return vocabulary_; }

  /// Unknown characters side by side make one token.
  std::vector<WordToken> encode(std::string_view word) const override {
    const std::vector<Path> best = best_paths(word);
    std::vector<WordToken> tokens;
    for (std::size_t end = word.size(); end > 0; end -= best[end].length) {
      const std::int32_t id = best[end].last;
      if (id != unknown_ || tokens.empty() || tokens.back().id != unknown_) tokens.push_back({id, end});
    }
    std::ranges::reverse(tokens);
    return tokens;
  }

 private:
  struct Path {
    double score = 0;
    std::int32_t last = no_token;
    std::uint32_t length = 0;  ///< Of the last token.
  };

  /// Viterbi's algorithm: the best path to each end of a character. Among equals, the longest last token wins.
  std::vector<Path> best_paths(std::string_view word) const {
    std::vector<Path> best(word.size() + 1);
    for (std::size_t begin = 0; begin < word.size();) {
      const auto offer = [&](std::size_t length, std::int32_t id, double score) {
        const Path path{best[begin].score + score, id, static_cast<std::uint32_t>(length)};
        if (Path& known = best[begin + length]; known.last == no_token || path.score > known.score) known = path;
      };
      const std::string_view rest = word.substr(begin);
      const std::size_t first = first_of(rest).length;
      for (std::size_t length = first; length <= std::min(rest.size(), std::max(first, vocabulary_.longest()));
           length += std::max<std::size_t>(first_of(rest.substr(length)).length, 1)) {
        if (const std::int32_t id = vocabulary_.id_of(rest.substr(0, length)); id != no_token) {
          offer(length, id, scores_[id]);
        } else if (length == first) {
          offer(length, unknown_, score_of_unknown_);
        }
      }
      begin += first;
    }
    return best;
  }

  Vocabulary vocabulary_;
  std::vector<double> scores_;  ///< By id.
  std::int32_t unknown_ = no_token;
  double score_of_unknown_ = 0;
};

}  // namespace

std::unique_ptr<const Model> read_unigram(const Json& model, bool is_byte_level) {
  if (is_byte_level) unsupported("Unigram after ByteLevel");
  if (flag(model, "byte_fallback")) unsupported("Unigram with byte_fallback");
  return std::make_unique<Unigram>(model);
}

}  // namespace troupe::detail::tokenizing
