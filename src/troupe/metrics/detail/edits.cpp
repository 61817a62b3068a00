#include "troupe/metrics/detail/edits.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

namespace troupe::detail {
namespace {

using Symbols = std::vector<std::int32_t>;

/// Levenshtein's, by one row of its table at a time.
std::size_t edit_distance(const Symbols& a, const Symbols& b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const std::int32_t symbol : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 0; j < b.size(); ++j) {
      const std::size_t substituted = diagonal + (symbol == b[j] ? 0 : 1);
      diagonal = std::exchange(row[j + 1], std::min({substituted, row[j + 1] + 1, row[j] + 1}));
    }
  }
  return row.back();
}

/// A number for each character: its bytes, side by side. A byte that continues no character is one by itself.
Symbols characters_in(std::string_view text) {
  Symbols characters;
  int missing = 0;
  for (const unsigned char byte : text) {
    if (missing > 0 && byte >> 6 == 0b10) {
      characters.back() = (characters.back() << 8) | byte;
      --missing;
    } else {
      characters.push_back(byte);
      missing = byte >= 0xf0 ? 3 : byte >= 0xe0 ? 2 : byte >= 0xc0 ? 1 : 0;
    }
  }
  return characters;
}

Symbols characters_of(const Spelling& spelling, const Symbols& tokens) {
  return spelling.decode ? characters_in(spelling.decode(tokens)) : tokens;
}

/// `symbols_of` turns the tokens of a row into what is compared.
std::vector<double> count_edits(std::span<const HostTensor> predictions_and_targets,
                                const std::function<Symbols(const Symbols&)>& symbols_of) {
  const auto row_of = [&](const HostTensor& rows, std::int64_t row) {
    const std::int64_t width = rows.type().shape[1];
    Symbols tokens;
    std::ranges::copy_if(rows.values<std::int32_t>().subspan(row * width, width), std::back_inserter(tokens),
                         [](std::int32_t token) { return token >= 0; });
    return symbols_of(tokens);
  };
  double edits = 0;
  double length = 0;
  for (std::int64_t row = 0; row < predictions_and_targets[1].type().shape[0]; ++row) {
    const Symbols wanted = row_of(predictions_and_targets[1], row);
    edits += static_cast<double>(edit_distance(row_of(predictions_and_targets[0], row), wanted));
    length += static_cast<double>(wanted.size());
  }
  return {edits, length};
}

}  // namespace

std::vector<double> character_edits(const Spelling& spelling, std::span<const HostTensor> predictions_and_targets) {
  return count_edits(predictions_and_targets, [&](const Symbols& tokens) { return characters_of(spelling, tokens); });
}

std::vector<double> word_edits(const Spelling& spelling, std::span<const HostTensor> predictions_and_targets) {
  const auto separates = [&](std::int32_t c) {
    return spelling.decode ? c == ' ' || (c >= '\t' && c <= '\r') : c == spelling.separator;
  };
  std::map<Symbols, std::int32_t> numbers;
  return count_edits(predictions_and_targets, [&](const Symbols& tokens) {
    const Symbols text = characters_of(spelling, tokens);
    Symbols words;
    for (auto end = text.begin(); end != text.end();) {
      const auto begin = std::find_if_not(end, text.end(), separates);
      end = std::find_if(begin, text.end(), separates);
      if (begin != end) words.push_back(numbers.emplace(Symbols(begin, end), numbers.size()).first->second);
    }
    return words;
  });
}

}  // namespace troupe::detail
