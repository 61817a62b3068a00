#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "actors/runtime/bytes.hpp"

namespace troupe::actors {

/// Files. Every call blocks, and throws an Error that names the file if it fails. What was written outlives the process
/// at once, and the machine only after `sync`.
class Disk {
 public:
  using Path = std::filesystem::path;

  virtual ~Disk() = default;

  /// Nothing if there is no such file.
  virtual std::optional<std::uint64_t> size(const Path& file) = 0;

  /// Up to `count` bytes, all of one version of the file, even if that is being replaced.
  virtual Bytes read(const Path& file, std::uint64_t offset, std::uint64_t count) = 0;

  /// Cuts the file back to its first `keep` bytes, or creates it, and adds `bytes`.
  virtual void write(const Path& file, std::uint64_t keep, ByteView bytes) = 0;

  /// Of a file, or of the names in a folder.
  virtual void sync(const Path& path) = 0;

  /// Atomically, over a file of that name.
  virtual void rename(const Path& from, const Path& to) = 0;

  /// A file, or a folder with all in it, if it is there.
  virtual void remove(const Path& path) = 0;

  virtual void make_folder(const Path& folder) = 0;

  /// The names in a folder; none if it is not there.
  virtual std::vector<std::string> list(const Path& folder) = 0;

  Bytes read_all(const Path& file) { return read(file, 0, ~std::uint64_t{0}); }

  enum class Survives : std::uint8_t { process, machine };

  /// Leaves the old contents or the new, whenever it is interrupted.
  void replace(const Path& file, ByteView bytes, Survives survives = Survives::machine);
};

/// This machine's files.
Disk& real_disk();

}  // namespace troupe::actors
