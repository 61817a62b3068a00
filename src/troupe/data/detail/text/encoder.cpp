#include "troupe/data/detail/text/encoder.hpp"

#include <algorithm>
#include <functional>
#include <queue>

namespace troupe::detail {
namespace {

using Tokens = Encoder::Tokens;

constexpr std::size_t words_remembered = 200'000;
constexpr std::size_t longest_remembered = 64;

Tokens tokens_of_bytes(const TokenizerRules& rules, std::string_view word) {
  Tokens tokens;
  bool after_unknown = false;
  for (const unsigned char byte : word) {
    const std::int32_t token = rules.byte_tokens[byte];
    if (token != no_token) {
      tokens.push_back(token);
    } else if (rules.unknown != no_token && !(after_unknown && rules.fuses_unknown)) {
      tokens.push_back(rules.unknown);
    }
    after_unknown = token == no_token;
  }
  return tokens;
}

/// Merges the pair of the lowest rank, the leftmost among equals, until none is left. A linked list and a heap keep a
/// word of n bytes to n log n steps.
void merge(const TokenizerRules& rules, Tokens& tokens) {
  struct Candidate {
    std::int32_t rank;
    std::int32_t result;
    std::int64_t left;
    auto operator<=>(const Candidate& other) const {
      return std::pair(rank, left) <=> std::pair(other.rank, other.left);
    }
  };
  const std::int64_t end = std::ssize(tokens);
  std::vector<std::int64_t> next(end);
  std::vector<std::int64_t> previous(end);
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto merge_at = [&](std::int64_t left) {
    if (left < 0 || next[left] == end) return Merge();
    const auto found = rules.merges.find(pair_key(tokens[left], tokens[next[left]]));
    return found == rules.merges.end() ? Merge() : found->second;
  };
  const auto consider = [&](std::int64_t left) {
    if (const Merge found = merge_at(left); found.result != no_token) candidates.push({found.rank, found.result, left});
  };
  for (std::int64_t at = 0; at < end; ++at) {
    next[at] = at + 1;
    previous[at] = at - 1;
    consider(at);
  }
  while (!candidates.empty()) {
    const auto [rank, result, left] = candidates.top();
    candidates.pop();
    if (merge_at(left).result != result) continue;  // An earlier merge has taken one of the two.
    tokens[left] = result;
    tokens[next[left]] = no_token;
    next[left] = next[next[left]];
    if (next[left] != end) previous[next[left]] = left;
    consider(previous[left]);
    consider(left);
  }
  std::erase(tokens, no_token);
}

}  // namespace

void Encoder::encode(std::string_view text, Tokens& tokens) {
  if (rules_.plain_bytes) {
    const auto* const bytes = reinterpret_cast<const unsigned char*>(text.data());
    tokens.insert(tokens.end(), bytes, bytes + text.size());
  } else {
    split_at_added(text, 0, tokens);
  }
}

void Encoder::split_at_added(std::string_view text, std::size_t pass, Tokens& tokens) {
  if (pass == rules_.added.size()) return split_at_digits(text, tokens);
  std::size_t done = 0;
  for (std::size_t at = 0; at < text.size();) {
    const AddedToken* const token = rules_.added[pass].match(text.substr(at));
    const auto is_plain = [&] {
      const std::size_t begin = text.data() + at - text_.data();
      const auto next = std::ranges::upper_bound(plain_, begin, {}, &data::ByteRange::end);
      return next != plain_.end() && next->begin < begin + token->length;
    };
    if (token == nullptr || (token->is_special && !plain_.empty() && is_plain())) {
      ++at;
      continue;
    }
    std::string_view before = text.substr(done, std::max(at, done) - done);
    if (token->takes_space_before) before.remove_suffix(trailing_space(before));
    split_at_added(before, pass + 1, tokens);
    tokens.push_back(token->id);
    at += token->length;
    done = token->takes_space_after ? std::max(at, done) : at;
    if (token->takes_space_after) done += leading_space(text.substr(done));
  }
  split_at_added(text.substr(done), pass + 1, tokens);
}

void Encoder::split_at_digits(std::string_view text, Tokens& tokens) {
  using enum TokenizerRules::Digits;
  while (!text.empty()) {
    std::string_view valid = text.substr(0, valid_length(text));
    if (valid.empty()) encode_word(text.substr(0, 1), tokens);
    text.remove_prefix(std::max<std::size_t>(valid.size(), 1));
    while (!valid.empty()) {
      const std::size_t length =
          rules_.digits == stay ? valid.size() : run_length(valid, rules_.digits == apart_one_by_one);
      split_into_words(valid.substr(0, length), tokens);
      valid.remove_prefix(length);
    }
  }
}

void Encoder::split_into_words(std::string_view text, Tokens& tokens) {
  if (rules_.prefix_space && text[0] != ' ') return split_into_words(std::string(1, ' ').append(text), tokens);
  while (!text.empty()) {
    const std::size_t length = rules_.splits_words ? finder_.word_length(text) : text.size();
    encode_word(text.substr(0, length), tokens);
    text.remove_prefix(length);
  }
}

void Encoder::encode_word(std::string_view word, Tokens& tokens) {
  std::string key(word);
  if (const auto found = seen_.find(key); found != seen_.end()) {
    tokens.insert(tokens.end(), found->second.begin(), found->second.end());
    return;
  }
  if (const auto found = rules_.whole_words.find(key); found != rules_.whole_words.end()) {
    return tokens.push_back(found->second);
  }
  Tokens made = tokens_of_bytes(rules_, word);
  merge(rules_, made);
  tokens.insert(tokens.end(), made.begin(), made.end());
  if (seen_.size() == words_remembered) seen_.clear();
  if (word.size() <= longest_remembered) seen_.emplace(std::move(key), std::move(made));
}

bool Encoder::touches_added(std::string_view text, std::size_t place) const {
  for (std::size_t start = place - std::min(place, AddedTokens::longest); start <= place; ++start) {
    for (const AddedTokens& added : rules_.added) {
      const AddedToken* const token = added.match(text.substr(start));
      if (token != nullptr && start + token->length + (token->takes_space_after ? 1 : 0) > place) return true;
    }
  }
  return false;
}

// No word goes on from a visible character into a space, and none that ends there depends on what follows.
std::size_t Encoder::last_cut(std::string_view text) const {
  if (rules_.plain_bytes) return text.size();
  if (!rules_.splits_words || text.size() <= AddedTokens::longest) return 0;
  for (std::size_t place = text.size() - AddedTokens::longest; place > 0; --place) {
    if (text[place] != ' ' && (text[place] != '\n' || rules_.prefix_space)) continue;
    const std::size_t look = std::min<std::size_t>(place, 4);
    if (trailing_space(text.substr(place - look, look)) == 0 && !touches_added(text, place)) return place;
  }
  return 0;
}

}  // namespace troupe::detail
