#include "cluster/launch/open_folder.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include "run/disk.hpp"

namespace troupe::cluster {

OpenFolder::OpenFolder(std::filesystem::path name)
    : name_(std::move(name)), folder_(open(name_.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)) {
  if (!folder_.valid()) throw run::DiskError("open", name_, {errno, std::generic_category()});
  path_ = fmt::format("/proc/self/fd/{}", folder_.get());
}

std::filesystem::path OpenFolder::location() const {
  std::error_code fault;
  if (equivalent(name_, path_, fault)) return name_;
  const std::filesystem::path now = read_symlink(path_, fault);
  return equivalent(now, path_, fault) ? now : name_;  // One that was removed is nowhere.
}

}  // namespace troupe::cluster
