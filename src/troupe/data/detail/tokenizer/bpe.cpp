// Byte-pair encoding. A word begins as its characters, or as its bytes, and neighbours are merged in the order of a
// list.

#include <array>
#include <queue>
#include <unordered_set>

#include "troupe/data/detail/tokenizer/characters.hpp"
#include "troupe/data/detail/tokenizer/fields.hpp"
#include "troupe/data/detail/tokenizer/model.hpp"

namespace troupe::detail::tokenizing {
namespace {

/// Older files spell a pair as one string with a space.
std::pair<std::string_view, std::string_view> read_pair(const Json& merge) {
  if (merge.is_array() && merge.size() == 2) return {text_of(merge[0]), text_of(merge[1])};
  const std::string_view both = text_of(merge);
  if (std::ranges::count(both, ' ') != 1) return {};
  return {both.substr(0, both.find(' ')), both.substr(both.find(' ') + 1)};
}

class Bpe final : public Model {
 public:
  Bpe(const Json& model, bool is_byte_level)
      : is_byte_level_(is_byte_level),
        takes_whole_words_(flag(model, "ignore_merges")),
        fuses_unknown_(flag(model, "fuse_unk")),
        vocabulary_(read_vocabulary(model)) {
    for (const char* const option : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
      const Json& value = member(model, option);
      const bool is_set = value.is_string() ? !text_of(value).empty() : !value.is_null() && value != 0;
      if (is_set) unsupported(fmt::format("BPE with {}", option));
    }
    if (!is_byte_level) list_characters(model["vocab"]);
    read_fallbacks(model);
    read_merges(member(model, "merges"));
  }

  const Vocabulary& vocabulary() const override { return vocabulary_; }

  std::vector<WordToken> encode(std::string_view word) const override {
    if (takes_whole_words_) {
      const std::int32_t id = vocabulary_.id_of(is_byte_level_ ? letters_of_bytes(word) : word);
      if (id != no_token) return {{id, word.size()}};
    }
    std::vector<WordToken> tokens = first_tokens(word);
    merge(tokens);
    return tokens;
  }

  std::size_t part_length(std::string_view word) const override {
    if (is_byte_level_ || takes_whole_words_) return word.size();
    std::int32_t previous = no_token;
    for (std::size_t at = 0; at < word.size();) {
      const Character next = first_of(word.substr(at));
      const std::int32_t token = token_of(next);
      if (previous != no_token && token != no_token && !joined_.contains(pair_key(previous, token))) return at;
      previous = token;
      at += next.length;
    }
    return word.size();
  }

 private:
  struct Merge {
    std::int32_t rank = 0;
    std::int32_t result = no_token;
  };

  void list_characters(const Json& vocab) {
    for (const auto& [name, id] : vocab.get_ref<const Json::object_t&>()) {
      if (const Character only = first_of(name); only.code >= 0 && only.length == name.size()) {
        if (only.code >= std::ssize(character_tokens_)) character_tokens_.resize(only.code + 1, no_token);
        character_tokens_[only.code] = id.get<std::int32_t>();
      }
    }
  }

  void read_fallbacks(const Json& model) {
    const bool falls_back = flag(model, "byte_fallback");
    for (int byte = 0; byte < 256; ++byte) {
      const std::string name =
          is_byte_level_ ? letters_of_bytes(std::string(1, static_cast<char>(byte))) : fmt::format("<0x{:02X}>", byte);
      byte_tokens_[byte] = is_byte_level_ || falls_back ? vocabulary_.id_of(name) : no_token;
    }
    if (std::ranges::count(byte_tokens_, no_token) == 0) return;
    if (is_byte_level_ && falls_back) unsupported("byte_fallback for the bytes that ByteLevel's vocabulary lacks");
    if (member(model, "unk_token").is_string()) unknown_ = read_unknown_token(model, vocabulary_);
  }

  void read_merges(const Json& listed) {
    if (!listed.is_array()) throw InputError("its model has no \"merges\"");
    merges_.reserve(listed.size());
    std::string both;
    for (std::int32_t rank = 0; const Json& merge : listed) {
      if (text_of(merge).starts_with("#version")) continue;
      const auto [left, right] = read_pair(merge);
      both.assign(left).append(right);
      const std::array ids{vocabulary_.id_of(left), vocabulary_.id_of(right), vocabulary_.id_of(both)};
      if (left.empty() || right.empty() || std::ranges::count(ids, no_token) > 0) {
        throw InputError(fmt::format("the merge {:.100} does not join two tokens into a third", merge.dump()));
      }
      merges_[pair_key(ids[0], ids[1])] = {rank++, ids[2]};
      joined_.insert(pair_key(token_of(last_of(left)), token_of(first_of(right))));
    }
  }

  std::int32_t token_of(Character character) const {
    const bool is_listed = character.code >= 0 && character.code < std::ssize(character_tokens_);
    return is_listed ? character_tokens_[character.code] : no_token;
  }

  /// A character without a token becomes its bytes, or else the unknown token, or else is dropped. As in `tokenizers`,
  /// an unknown token waits for the next character that has a token.
  std::vector<WordToken> first_tokens(std::string_view word) const {
    std::vector<WordToken> tokens;
    tokens.reserve(word.size());
    bool owes_unknown = false;
    const auto settle = [&](std::size_t at) {
      if (std::exchange(owes_unknown, false)) tokens.push_back({unknown_, at});
    };
    const auto has_token = [&](unsigned char byte) { return byte_tokens_[byte] != no_token; };
    for (std::size_t at = 0; at < word.size();) {
      const Character next = is_byte_level_ ? Character{.length = 1} : first_of(word.substr(at));
      const std::string_view bytes = word.substr(at, next.length);
      if (const std::int32_t token = token_of(next); token != no_token) {
        settle(at);
        tokens.push_back({token, at + next.length});
      } else if (std::ranges::all_of(bytes, has_token)) {
        if (is_byte_level_) settle(at);
        for (std::size_t end = at; const unsigned char byte : bytes) tokens.push_back({byte_tokens_[byte], ++end});
      } else if (unknown_ != no_token) {
        if (!fuses_unknown_) settle(at);
        owes_unknown = true;
      }
      at += next.length;
    }
    settle(word.size());
    return tokens;
  }

  /// Merges the pair of the lowest rank, the leftmost among equals, until none is left. A linked list and a heap keep a
  /// word of n bytes to n log n steps.
  void merge(std::vector<WordToken>& tokens) const {
    struct Link {
      std::int64_t previous;
      std::int64_t next;
    };
    using Candidate = std::tuple<std::int32_t, std::int64_t, std::int32_t>;  // The rank, the left place, the result.
    const std::int64_t end = std::ssize(tokens);
    std::vector<Link> links(end);
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
    const auto merge_at = [&](std::int64_t left) {
      if (left < 0 || links[left].next == end) return Merge();
      const auto found = merges_.find(pair_key(tokens[left].id, tokens[links[left].next].id));
      return found == merges_.end() ? Merge() : found->second;
    };
    const auto consider = [&](std::int64_t left) {
      if (const Merge found = merge_at(left); found.result != no_token) {
        candidates.emplace(found.rank, left, found.result);
      }
    };
    for (std::int64_t at = 0; at < end; ++at) {
      links[at] = {at - 1, at + 1};
      consider(at);
    }
    while (!candidates.empty()) {
      const auto [rank, left, result] = candidates.top();
      candidates.pop();
      if (merge_at(left).result != result) continue;  // An earlier merge has taken one of the two.
      const std::int64_t right = links[left].next;
      tokens[left] = {result, tokens[right].end};
      tokens[right].id = no_token;
      links[left].next = links[right].next;
      if (links[left].next != end) links[links[left].next].previous = left;
      consider(links[left].previous);
      consider(left);
    }
    std::erase_if(tokens, [](const WordToken& token) { return token.id == no_token; });
  }

  bool is_byte_level_;
  bool takes_whole_words_;
  bool fuses_unknown_;
  Vocabulary vocabulary_;
  std::vector<std::int32_t> character_tokens_;  ///< By code point.
  std::array<std::int32_t, 256> byte_tokens_{};
  std::int32_t unknown_ = no_token;
  std::unordered_map<std::uint64_t, Merge> merges_;  ///< By the `pair_key` of two tokens.
  std::unordered_set<std::uint64_t> joined_;         ///< The pairs of characters that meet in some merge.
};

}  // namespace

std::unique_ptr<const Model> read_bpe(const Json& model, bool is_byte_level) {
  return std::make_unique<Bpe>(model, is_byte_level);
}

}  // namespace troupe::detail::tokenizing
