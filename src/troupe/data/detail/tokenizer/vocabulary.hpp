#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace troupe::detail::tokenizing {

constexpr std::int32_t no_token = -1;

constexpr std::uint64_t pair_key(std::uint32_t first, std::uint32_t second) {
  return (std::uint64_t{first} << 32) | second;
}

/// Tokens' names and ids, each by the other.
class Vocabulary {
 public:
  Vocabulary() = default;
  Vocabulary(Vocabulary&&) = default;  // A copy's views would point into the original.
  Vocabulary& operator=(Vocabulary&&) = default;

  void reserve(std::size_t count) {
    names_.reserve(count);
    ids_.reserve(count);
  }

  /// Returns false, and adds nothing, if the id is taken.
  bool add(std::string_view name, std::int32_t id) {
    const auto [entry, is_new] = names_.try_emplace(id, name);
    if (is_new) ids_[entry->second] = id;
    end_ = std::max(end_, id + 1);
    longest_ = std::max(longest_, name.size());
    return is_new;
  }

  /// Or `no_token`.
  std::int32_t id_of(std::string_view name) const {
    const auto found = ids_.find(name);
    return found == ids_.end() ? no_token : found->second;
  }

  /// Or null.
  const std::string* name_of(std::int32_t id) const {
    const auto found = names_.find(id);
    return found == names_.end() ? nullptr : &found->second;
  }

  /// In the order of their ids.
  std::vector<std::pair<std::string, std::int32_t>> list() const {
    std::vector<std::pair<std::string, std::int32_t>> all(ids_.begin(), ids_.end());
    std::ranges::sort(all, {}, [](const auto& token) { return token.second; });
    return all;
  }

  std::int32_t count() const { return static_cast<std::int32_t>(names_.size()); }

  /// One more than the highest id.
  std::int32_t end() const { return end_; }

  /// The bytes of the longest name.
  std::size_t longest() const { return longest_; }

 private:
  std::unordered_map<std::int32_t, std::string> names_;
  std::unordered_map<std::string_view, std::int32_t> ids_;
  std::int32_t end_ = 0;
  std::size_t longest_ = 0;
};

}  // namespace troupe::detail::tokenizing
