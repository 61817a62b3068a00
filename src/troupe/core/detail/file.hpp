#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>

namespace troupe::detail {

/// All of a file, which may be a pipe. Throws an InputError if it cannot be read or has more than `limit` bytes.
std::string read_file(const std::filesystem::path& file, std::size_t limit);

/// Writes `pieces` one after another, so that even a power cut leaves `file` as it was or whole. Throws an Error.
void replace_file(const std::filesystem::path& file, std::span<const std::span<const std::byte>> pieces);

/// XDG_CACHE_HOME, or ~/.cache.
std::filesystem::path cache_home();

/// A file's bytes, which are read from the disk when they are first touched.
class MappedFile {
 public:
  /// Whether reading ahead pays.
  enum class Access { whole, scattered };

  /// Throws an InputError that names the file and the cause.
  MappedFile(const std::filesystem::path& file, Access access);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }
  std::string_view text() const { return {reinterpret_cast<const char*>(bytes_.data()), bytes_.size()}; }

  /// Takes a part that has been read out of this process's resident memory. It can still be read.
  void release(std::span<const std::byte> part) const;

 private:
  std::span<std::byte> bytes_;
};

}  // namespace troupe::detail
