#pragma once

#include <filesystem>

#include "run/descriptor.hpp"

namespace troupe::cluster {

/// The folder that had a name when it was opened, whatever has that name later.
class OpenFolder {
 public:
  /// Throws a DiskError if there is none.
  explicit OpenFolder(std::filesystem::path name);

  /// Leads into it, but only for this process, so it is not for people.
  const std::filesystem::path& path() const { return path_; }

  /// The name that it was opened by, for as long as that is right, and else where it has been moved.
  std::filesystem::path location() const;

 private:
  std::filesystem::path name_;
  run::Descriptor folder_;
  std::filesystem::path path_;
};

}  // namespace troupe::cluster
