#include "troupe/data/detail/tables/names.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

#include "troupe/data/detail/tables/scanning.hpp"
#include "troupe/data/detail/tables/values.hpp"

namespace troupe::detail::csv {
namespace {

std::optional<double> value_of_name(std::string_view name) {
  return name.size() <= 15 ? parse_any_number(name) : std::nullopt;  // Longer ones would be rounded.
}

std::string letters_key(std::string_view name) {
  std::string key = folded(name);
  if (key.size() > 1 && key.ends_with('.')) key.pop_back();
  return key;
}

}  // namespace

bool is_padded(std::string_view name) {
  return name.size() > 1 && name[0] == '0' && std::ranges::all_of(name, is_digit);
}

std::string name_key(std::string_view name) {
  const bool is_plain = name.find_first_not_of("+-0123456789.,") == std::string_view::npos &&
                        !is_padded(name.substr(0, name.find_first_of(".,")));
  const auto number = is_plain ? value_of_name(name) : std::nullopt;
  return number && *number == std::floor(*number) ? fmt::format("{}", *number) : letters_key(name);
}

std::string loose_key(std::string_view name) {
  const auto number = value_of_name(name);
  return number ? fmt::format("{}", *number) : letters_key(name);
}

Names::Names(std::vector<std::string> names) : names_(std::move(names)) {
  for (std::int32_t number = 0; const std::string& name : names_) {
    exact_.emplace(name, number);
    if (const auto [entry, is_first] = alike_.emplace(name_key(name), number); !is_first) entry->second.reset();
    if (const auto [entry, is_first] = loose_.emplace(loose_key(name), number); !is_first) entry->second.reset();
    ++number;
  }
}

Names Names::sorted(std::vector<std::string> names) {
  std::set<std::tuple<double, std::string, std::string>> order;
  for (const std::string& name : names) order.emplace(parse_any_number(name).value_or(INFINITY), folded(name), name);
  names.clear();
  for (const auto& [value, letters, name] : order) names.push_back(name);
  return Names(std::move(names));
}

std::optional<std::int32_t> Names::find(std::string_view cell) const {
  if (const auto found = exact_.find(composed(cell)); found != exact_.end()) return found->second;
  if (const auto found = alike_.find(name_key(cell)); found != alike_.end()) return found->second;
  const auto found = loose_.find(loose_key(cell));
  return found == loose_.end() ? std::nullopt : found->second;
}

}  // namespace troupe::detail::csv
