#pragma once

// How a run's files record the digests of tensors' bytes. docs/failures.md has the formats.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace troupe::detail {

struct Digest {
  std::int64_t bytes = 0;
  std::uint64_t xxh3 = 0;

  /// As in "3:78af5f94892f3950".
  std::string text() const;
  static std::optional<Digest> parse(std::string_view text);

  bool operator==(const Digest&) const = default;
};

/// Holds a run's frozen tensors until its final model does.
constexpr std::string_view frozen_weights_name = "frozen.safetensors";

/// Lists them, whichever file holds them.
constexpr std::string_view frozen_record_name = "frozen.json";

using FrozenRecord = std::map<std::string, Digest>;

std::string frozen_record_text(const FrozenRecord& record);

/// Nothing if it is damaged.
std::optional<FrozenRecord> parse_frozen_record(std::string_view text);

/// What sha256sum prints, by the files' names. A line that names no file of the same folder is passed over.
std::map<std::string, std::string> parse_sha256_lines(std::string_view text);

}  // namespace troupe::detail
