#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

#include "run/bytes.hpp"
#include "troupe/core/error.hpp"

namespace troupe::run {

/// The system has refused, as for want of room or permission. It says nothing of what a file holds, and it may pass.
class DiskError : public Error {
 public:
  /// `action` is a literal, such as "read".
  DiskError(const char* action, const std::filesystem::path& path, std::error_code cause);

  /// The same fault, of a file by this name.
  DiskError of(const std::filesystem::path& path) const { return {action_, path, cause_}; }

 private:
  const char* action_;
  std::error_code cause_;
};

/// Files. Every call blocks, and throws a DiskError that names the file if it fails. What was written outlives the
/// process at once, and the machine only after `sync`.
class Disk {
 public:
  using Path = std::filesystem::path;

  virtual ~Disk() = default;

  /// Nothing if there is no such file.
  virtual std::optional<std::uint64_t> size(const Path& file) = 0;

  /// Up to `count` bytes, all of one version of the file, even if that is being replaced.
  virtual Bytes read(const Path& file, std::uint64_t offset, std::uint64_t count) = 0;

  /// Cuts the file back to at most `keep` bytes, or creates it, and adds `bytes`.
  virtual void write(const Path& file, std::uint64_t keep, ByteView bytes) = 0;

  /// Fills `into`, or throws.
  virtual void read_at(const Path& file, std::uint64_t offset, std::span<std::byte> into) = 0;

  /// Into a file that is there, which grows if it must.
  virtual void write_at(const Path& file, std::uint64_t offset, ByteView bytes) = 0;

  /// Calls `task` with each number below `count`, on as many threads as pay, and throws what a call has thrown.
  virtual void for_each(std::int64_t count, const std::function<void(std::int64_t)>& task) = 0;

  /// Of a file, or of the names in a folder.
  virtual void sync(const Path& path) = 0;

  /// Atomically, over a file of that name.
  virtual void rename(const Path& from, const Path& to) = 0;

  /// A file, or a folder with all in it, if it is there.
  virtual void remove(const Path& path) = 0;

  virtual void make_folder(const Path& folder) = 0;

  /// The names in a folder; none if it is not there.
  virtual std::vector<std::string> list(const Path& folder) = 0;

  // A running job's disk follows the run folder: paths within it lead there even after it was moved. Others follow
  // none.

  /// Where people now find what this disk has under `path`.
  virtual Path locate(const Path& path) { return path; }

  /// Whether the folder has been removed. All other calls then fail.
  virtual bool has_lost_folder() { return false; }

  /// Follows a new and empty folder in place of one that was removed. Says whether it could make one.
  virtual bool renew_folder() { return false; }

  Bytes read_all(const Path& file) { return read(file, 0, ~std::uint64_t{0}); }

  enum class Survives : std::uint8_t { process, machine };

  /// Leaves the old contents or the new, whenever it is interrupted.
  void replace(const Path& file, ByteView bytes, Survives survives = Survives::machine);
};

/// This machine's files.
Disk& real_disk();

}  // namespace troupe::run
