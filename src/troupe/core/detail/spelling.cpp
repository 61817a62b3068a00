#include "troupe/core/detail/spelling.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

namespace troupe::detail {
namespace {

constexpr std::size_t far = 100;

/// How many letters must be put in, left out, replaced or swapped with a neighbour.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<std::size_t> above = row;
  for (std::size_t i = 1; i <= a.size(); ++i) {
    const std::vector<std::size_t> two_above = above;
    above = row;
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      const bool swapped = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
      if (swapped) row[j] = std::min(row[j], two_above[j - 2] + 1);
    }
  }
  return row.back();
}

std::string folded(std::string_view word) {
  std::string plain;
  for (const char letter : word) {
    if (letter >= 'A' && letter <= 'Z') {
      plain += static_cast<char>(letter - 'A' + 'a');
    } else if (std::string_view("_- \"").find(letter) == std::string_view::npos) {
      plain += letter;
    }
  }
  return plain;
}

std::size_t word_distance(std::string_view a, std::string_view b) {
  if (a.size() > b.size()) std::swap(a, b);
  const std::size_t edits = b.size() - a.size() < far ? edit_distance(a, b) : far;
  if (edits <= std::max<std::size_t>(1, b.size() / 3)) return edits;
  return a.size() >= 3 && b.starts_with(a) ? 3 : far;
}

std::size_t name_distance(std::string_view a, std::string_view b) {
  const std::size_t a_dot = a.find('.');
  const std::size_t b_dot = b.find('.');
  constexpr std::size_t none = std::string_view::npos;
  if (a_dot == none && b_dot == none) return word_distance(a, b);
  const std::size_t sections =
      a_dot == none || b_dot == none ? 4 : word_distance(a.substr(0, a_dot), b.substr(0, b_dot));
  return sections + word_distance(a_dot == none ? a : a.substr(a_dot + 1), b_dot == none ? b : b.substr(b_dot + 1));
}

}  // namespace

std::optional<std::string> nearest_name(std::string_view name, std::span<const std::string> names) {
  std::optional<std::string> nearest;
  std::size_t least = far;
  for (const std::string& candidate : names) {
    if (const std::size_t distance = name_distance(folded(name), folded(candidate)); distance < least) {
      least = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

}  // namespace troupe::detail
