#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string_view>

namespace troupe::detail {

using Json = nlohmann::json;

/// Throws an InputError that begins with "origin:line: " unless `text`, which begins in line `first_line`, is JSON
/// that nests at most 64 deep.
Json parse_json(std::string_view text, std::string_view origin, std::int64_t first_line = 1);

/// A file of at most `limit` bytes, in any encoding that `decode_text` reads.
Json read_json(const std::filesystem::path& file, std::size_t limit);

/// The member of this name; null if there is none, or if `object` is no object.
const Json& member(const Json& object, std::string_view name);

}  // namespace troupe::detail
