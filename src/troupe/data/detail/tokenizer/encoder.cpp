#include "troupe/data/detail/tokenizer/encoder.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "troupe/data/detail/tokenizer/characters.hpp"

namespace troupe::detail::tokenizing {
namespace {

constexpr std::size_t words_remembered = 200'000;
constexpr std::size_t longest_remembered = 64;

/// How far to either side a cut is tried out.
constexpr std::size_t reach_of_cut = TokenFinder::longest + 16;
constexpr int most_cuts_tried = 256;

/// Where a word ends before a space or a line feed, or where a line begins after one or two line feeds.
bool is_worth_a_cut(std::string_view before, std::string_view after) {
  const bool ends_word = after[0] == ' ' || after[0] == '\n';
  if (!ends_word && (!before.ends_with('\n') || leading_space(after.substr(0, 4)) > 0)) return false;
  if (!ends_word) before.remove_suffix(before.ends_with("\n\n") ? 2 : 1);
  return trailing_space(before.substr(before.size() - last_of(before).length)) == 0;
}

}  // namespace

Encoder::Tokens Encoder::encode(std::string_view text, Start start) {
  if (rules_.plain_bytes) {
    const auto* const bytes = reinterpret_cast<const unsigned char*>(text.data());
    return {bytes, bytes + text.size()};
  }
  run({.text = text, .start = start});
  return std::exchange(made_, {}).tokens;
}

data::Encoding Encoder::encode_with_ranges(std::string_view text, std::span<const data::ByteRange> plain) {
  std::vector<std::size_t> origins(text.size() + 1);
  std::iota(origins.begin(), origins.end(), 0);
  plain_ = plain;
  run({text, origins});
  plain_ = {};
  return std::exchange(made_, {});
}

void Encoder::run(const Piece& text) { take_added(rules_.added.as_written, text, &Encoder::normalize); }

void Encoder::take_added(const TokenFinder& finder, const Piece& piece, void (Encoder::*take_rest)(const Piece&)) {
  const std::string_view text = piece.text;
  std::size_t done = 0;
  for (std::size_t at = 0; at < text.size();) {
    const AddedToken* const token = finder.match(text.substr(at));
    if (token == nullptr || (token->is_special && is_plain(piece.slice(at, at + token->length)))) {
      ++at;
      continue;
    }
    std::size_t begin = std::max(at, done);
    if (token->takes_space_before) begin -= trailing_space(text.substr(done, begin - done));
    (this->*take_rest)(piece.slice(done, begin));
    at += token->length;
    done = token->takes_space_after ? std::max(at, done) : at;
    if (token->takes_space_after) done += leading_space(text.substr(done));
    emit(token->id, piece.slice(std::min(begin, done), done));
  }
  (this->*take_rest)(piece.slice(done, text.size()));
}

/// A byte that is not UTF-8 goes straight to the model.
void Encoder::normalize(const Piece& piece) {
  for (std::size_t at = 0; at < piece.text.size();) {
    const std::size_t end = at + valid_length(piece.text.substr(at));
    Piece valid = piece.slice(at, end);
    if (at > 0) valid.start = Start::continued;
    run_steps(rules_.normalizer, valid,
              [this](const Piece& normal) { take_added(rules_.added.normalized, normal, &Encoder::pre_tokenize); });
    at = end + 1;
    if (end < piece.text.size()) encode_part(piece.slice(end, at));
  }
}

void Encoder::pre_tokenize(const Piece& piece) {
  run_steps(rules_.pre_tokenizer.steps, piece, [this](const Piece& word) { encode_word(word); });
}

void Encoder::encode_word(const Piece& word) {
  for (std::size_t at = 0; at < word.text.size();) {
    const std::size_t end = at + rules_.model->part_length(word.text.substr(at));
    encode_part(word.slice(at, end));
    at = end;
  }
}

void Encoder::encode_part(const Piece& part) {
  ++parts_;
  if (const auto found = seen_.find(part.text); found != seen_.end()) return emit_word(part, found->second);
  const std::vector<WordToken> tokens = rules_.model->encode(part.text);
  emit_word(part, tokens);
  if (seen_.size() == words_remembered) seen_.clear();
  if (part.text.size() <= longest_remembered) seen_.emplace(part.text, tokens);
}

void Encoder::emit_word(const Piece& word, std::span<const WordToken> tokens) {
  for (std::size_t begin = 0; const auto& [id, end] : tokens) {
    const Piece source = word.slice(std::exchange(begin, end), end);
    const std::size_t first = is_plain(source) ? first_of(source.text).length : source.text.size();
    if (first < source.text.size() && rules_.added.special.id_of(source.text) == id) {
      // The model's merges have made a special token of its name after all.
      for (const Piece& half : {source.slice(0, first), source.slice(first, source.text.size())}) {
        emit_word(half, rules_.model->encode(half.text));
      }
    } else {
      emit(id, source);
    }
  }
}

void Encoder::emit(std::int32_t token, const Piece& source) {
  made_.tokens.push_back(token);
  if (source.origins.empty()) return;
  const std::size_t begin = std::max(source.origins.front(), made_.ranges.empty() ? 0 : made_.ranges.back().end);
  made_.ranges.push_back({begin, std::max(begin, source.origins.back())});
}

bool Encoder::is_plain(const Piece& piece) const {
  if (plain_.empty()) return false;
  const auto next = std::ranges::upper_bound(plain_, piece.origins.front(), {}, &data::ByteRange::end);
  return next != plain_.end() && next->begin < piece.origins.back();
}

// Equal tokens alone could be luck. With as many parts too, the cut lies between two that the model takes one by one.
bool Encoder::can_cut(std::string_view before, std::string_view after) {
  parts_ = 0;
  const Tokens whole = encode(std::string(before).append(after), Start::continued);
  const std::size_t parts_of_whole = std::exchange(parts_, 0);
  Tokens halves = encode(before, Start::continued);
  std::ranges::copy(encode(after, Start::continued), std::back_inserter(halves));
  return halves == whole && parts_ == parts_of_whole;
}

std::size_t Encoder::last_cut(std::string_view text) {
  if (rules_.plain_bytes) return text.size();
  int tried = 0;
  for (std::size_t place = text.size() - std::min(text.size(), reach_of_cut); place > reach_of_cut; --place) {
    const std::string_view before = text.substr(place - reach_of_cut, reach_of_cut);
    const std::string_view after = text.substr(place, reach_of_cut);
    if (!is_worth_a_cut(before, after)) continue;
    if (can_cut(before, after)) return place;
    if (++tried == most_cuts_tried) break;
  }
  return 0;
}

}  // namespace troupe::detail::tokenizing
