#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <span>

#include "troupe/core/detail/descriptor.hpp"

namespace troupe::detail {

/// A file in the making, under another name. Unless it is published it is removed. Every fault is an Error.
class PartialFile {
 public:
  /// Empty, and under a name of its own.
  explicit PartialFile(const std::filesystem::path& file);

  /// Goes on with what `partial` holds.
  PartialFile(std::filesystem::path file, std::filesystem::path partial);
  ~PartialFile();

  const std::filesystem::path& path() const { return partial_; }
  std::uint64_t size() const;
  void append(std::span<const std::byte> bytes);
  void clear();

  /// Even a power cut leaves the file as it was or whole.
  void publish();

 private:
  void check(bool good) const;

  std::filesystem::path file_;
  std::filesystem::path partial_;
  Descriptor out_;
  bool published_ = false;
};

/// Unless `file` exists, has `fill` write it. The partial file may hold what a killed process has left.
///
/// Of several processes, one holds `lock` and works while the others wait. Where the file system has no locks, or that
/// one's partial has not grown for `patience`, each makes the file for itself.
void make_once(const std::filesystem::path& file, const std::filesystem::path& lock,
               const std::function<void(PartialFile&)>& fill,
               std::chrono::milliseconds patience = std::chrono::minutes(2));

/// Rises whenever a partial file grows that this process writes or waits for, as it does while text is tokenised or a
/// model is downloaded. Deadlines for loading a job count from its last rise.
std::int64_t writing_progress();

}  // namespace troupe::detail
