#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace troupe::detail::csv {

/// What two spellings of one category have in common, be they "Yes" and "YES.", or "1" and "1.0". Codes such as "0420"
/// and "420", or "1.10" and "1.1", stay apart.
std::string name_key(std::string_view name);

/// As `name_key`, but numbers of one value are alike, as they are once a spreadsheet has saved them.
std::string loose_key(std::string_view name);

/// Whether it is digits that begin with a zero, as many a code does.
bool is_padded(std::string_view name);

/// Numbered categories or classes.
class Names {
 public:
  Names() = default;
  explicit Names(std::vector<std::string> names);

  /// Numbers them in the order of their values if they are numbers, and else of their letters.
  static Names sorted(std::vector<std::string> names);

  const std::vector<std::string>& all() const { return names_; }

  /// The number of the name that is spelt so, or else of the only one with this key, or else with this loose key.
  std::optional<std::int32_t> find(std::string_view cell) const;

 private:
  std::vector<std::string> names_;
  std::unordered_map<std::string, std::int32_t> exact_;
  std::unordered_map<std::string, std::optional<std::int32_t>> alike_;
  std::unordered_map<std::string, std::optional<std::int32_t>> loose_;
};

}  // namespace troupe::detail::csv
