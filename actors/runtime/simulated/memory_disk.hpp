#pragma once

#include <functional>
#include <map>

#include "run/disk.hpp"

namespace troupe::actors::simulated {

using namespace run;

/// Thrown through a process that is killed in the middle of a handler. It is no std::exception, so that only the
/// simulator catches it.
struct Killed {};

/// A disk in memory, which can fill up, lose power, and kill the process that is writing to it.
class MemoryDisk final : public Disk {
 public:
  std::optional<std::uint64_t> size(const Path& file) override;
  Bytes read(const Path& file, std::uint64_t offset, std::uint64_t count) override;
  void write(const Path& file, std::uint64_t keep, ByteView bytes) override;
  void read_at(const Path& file, std::uint64_t offset, std::span<std::byte> into) override;
  void write_at(const Path& file, std::uint64_t offset, ByteView bytes) override;
  void for_each(std::int64_t count, const std::function<void(std::int64_t)>& task) override;
  void sync(const Path& path) override;
  void rename(const Path& from, const Path& to) override;
  void remove(const Path& path) override;
  void make_folder(const Path& folder) override;
  std::vector<std::string> list(const Path& folder) override;

  /// While it is full, a write gets half way and fails.
  void set_full(bool full) { full_ = full; }

  /// The change after this many more gets half way, and throws Killed. Unset, none does.
  void kill_after(std::optional<int> changes) { changes_left_ = changes; }

  /// Each file goes back to what it held when it was last synced. Names stay as they are.
  void lose_power();

  /// These may throw, or hang.
  std::function<void(const Path& file)> before_read = [](const Path&) {};
  std::function<void(const Path& file)> before_write = [](const Path&) {};

 private:
  struct File {
    Bytes bytes;
    Bytes synced;
  };

  bool killing();
  std::vector<std::string> at_or_under(const Path& path) const;

  std::map<std::string, File> files_;
  bool full_ = false;
  std::optional<int> changes_left_;
};

}  // namespace troupe::actors::simulated
