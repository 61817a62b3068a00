#include "troupe/data/detail/tables/words.hpp"

#include <utf8proc.h>

#include <algorithm>

#include "troupe/data/detail/tables/scanning.hpp"
#include "troupe/data/detail/tables/values.hpp"

namespace troupe::detail::csv {
namespace {

constexpr std::int32_t unknown = 1;
constexpr std::size_t longest_word = 40;

struct Letter {
  std::size_t length = 1;
  bool joins = false;  ///< Whether it makes a word with its neighbours. Those of Chinese and Japanese stand alone.
};

Letter first_letter(std::string_view text) {
  if (!text.empty() && is_ascii(text[0])) return {.joins = is_letter(text[0]) || is_digit(text[0])};
  utf8proc_int32_t code = 0;
  const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
  if (length < 1) return {};
  const utf8proc_category_t category = utf8proc_category(code);
  return {
      .length = static_cast<std::size_t>(length),
      .joins = category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NO && utf8proc_charwidth(code) < 2};
}

/// Removes the first word or sign of a folded text.
std::string_view take_word(std::string_view& text) {
  const Letter first = first_letter(text);
  std::size_t length = first.length;
  for (Letter next = first; next.joins && length < text.size();) {
    next = first_letter(text.substr(length));
    if (next.joins) length += next.length;
  }
  const std::string_view word = text.substr(0, length);
  text.remove_prefix(length + (text.substr(length).starts_with(' ') ? 1 : 0));
  return word;
}

}  // namespace

Words::Words(std::vector<std::string> known) : known_(std::move(known)) {
  for (std::int32_t token = reserved; const std::string& word : known_) tokens_.emplace(word, token++);
}

Words Words::learn(std::span<const std::string_view> texts, std::int64_t vocabulary) {
  std::unordered_map<std::string, std::int64_t> counts;
  for (const std::string_view text : texts) {
    const std::string plain = folded(text);
    for (std::string_view rest = plain; !rest.empty();) ++counts[std::string(take_word(rest))];
  }
  std::unordered_map<std::string, std::int64_t> letters;
  for (const auto& [word, count] : counts) {
    for (std::size_t at = 0, length = 0; at < word.size(); at += length) {
      length = first_letter(std::string_view(word).substr(at)).length;
      letters[word.substr(at, length)] += count;
    }
  }
  for (const auto& [letter, count] : letters) counts[letter] = count;

  std::vector<std::pair<std::int64_t, std::string>> order;
  for (const auto& [word, count] : counts) {
    if (count >= 2 && word.size() <= longest_word) order.emplace_back(-count, word);
  }
  std::ranges::sort(order);
  order.resize(std::min<std::size_t>(order.size(), vocabulary - reserved));
  std::vector<std::string> known;
  known.reserve(order.size());
  for (auto& [rank, word] : order) known.push_back(std::move(word));
  return Words(std::move(known));
}

std::vector<std::int32_t> Words::tokens(std::string_view text, std::size_t limit) const {
  std::vector<std::int32_t> tokens;
  const std::string plain = folded(text);
  std::string_view word;
  for (std::string_view rest = plain; tokens.size() < limit && !(rest.empty() && word.empty());) {
    if (word.empty()) word = take_word(rest);
    std::string piece(word.substr(0, longest_word));
    auto found = tokens_.end();
    while (!piece.empty() && (found = tokens_.find(piece)) == tokens_.end()) piece.pop_back();
    tokens.push_back(piece.empty() ? unknown : found->second);
    word.remove_prefix(piece.empty() ? first_letter(word).length : piece.size());
  }
  if (tokens.empty()) tokens.push_back(unknown);
  return tokens;
}

}  // namespace troupe::detail::csv
