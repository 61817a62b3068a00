#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace troupe::detail::csv {

/// Cuts text into words and signs, without regard to letter case. A word that it does not know it spells with the
/// longest words and letters that it does.
class Words {
 public:
  /// Token 0 is padding, and 1 is an unknown letter or an empty text.
  static constexpr std::int32_t reserved = 2;

  Words() = default;
  explicit Words(std::vector<std::string> known);

  /// The commonest words and letters of those that occur twice, for at most `vocabulary` tokens in all.
  static Words learn(std::span<const std::string_view> texts, std::int64_t vocabulary);

  const std::vector<std::string>& known() const { return known_; }
  std::int64_t vocabulary() const { return reserved + std::ssize(known_); }

  /// The first tokens of a text: at least one, and at most `limit`.
  std::vector<std::int32_t> tokens(std::string_view text, std::size_t limit) const;

 private:
  std::vector<std::string> known_;
  std::unordered_map<std::string, std::int32_t> tokens_;
};

}  // namespace troupe::detail::csv
