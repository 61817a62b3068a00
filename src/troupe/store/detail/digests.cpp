#include "troupe/store/detail/digests.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <sstream>

#include "troupe/core/detail/json.hpp"
#include "troupe/store/detail/header.hpp"

namespace troupe::detail {

std::string Digest::text() const { return fmt::format("{}:{:016x}", bytes, xxh3); }

std::optional<Digest> Digest::parse(std::string_view text) {
  Digest digest;
  const char* const end = text.data() + text.size();
  const char* const colon = std::from_chars(text.data(), text.data() + text.size(), digest.bytes).ptr;
  if (colon != end) std::from_chars(colon + 1, end, digest.xxh3, 16);
  return digest.bytes >= 0 && digest.text() == text ? std::optional(digest) : std::nullopt;
}

std::string frozen_record_text(const FrozenRecord& record) {
  Json json{{"format", 1}, {"tensors", Json::object()}};
  for (const auto& [name, digest] : record) json["tensors"][name] = digest.text();
  return json.dump(2) + "\n";
}

std::optional<FrozenRecord> parse_frozen_record(std::string_view text) {
  const Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  const Json& tensors = member(json, "tensors");
  if (member(json, "format") != 1 || !tensors.is_object()) return std::nullopt;
  FrozenRecord record;
  for (const auto& [name, entry] : tensors.get_ref<const Json::object_t&>()) {
    const auto digest = Digest::parse(entry.is_string() ? entry.get<std::string>() : "");
    if (!digest) return std::nullopt;
    record[name] = *digest;
  }
  return record;
}

std::map<std::string, std::string> parse_sha256_lines(std::string_view text) {
  constexpr std::size_t digits = 64;
  std::map<std::string, std::string> sums;
  std::istringstream lines{std::string(text)};
  for (std::string line; std::getline(lines, line);) {
    const std::string name = line.substr(std::min(line.size(), digits + 2));
    if (is_plain_name(name)) sums[name] = line.substr(0, digits);
  }
  return sums;
}

}  // namespace troupe::detail
