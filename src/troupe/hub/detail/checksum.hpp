#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <string_view>

#include "troupe/core/detail/file.hpp"

namespace troupe::detail {

enum class Hash { sha1, sha256 };

/// Of `prefix` and then any file, in hexadecimal. The file does not stay in resident memory.
std::string checksum(Hash hash, std::string_view prefix, const MappedFile* file = nullptr);

/// The SHA-256 of a file. It is kept under the cache home, for the owner alone, so an unchanged file is read only once.
///
/// A file system's clock ticks too coarsely to show a second change soon after a first. So nothing is kept of a file
/// that has changed within the last `tick`.
std::string cached_sha256(const std::filesystem::path& file, std::chrono::nanoseconds tick = std::chrono::seconds(2));

}  // namespace troupe::detail
