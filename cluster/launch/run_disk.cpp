#include "cluster/launch/run_disk.hpp"

#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "cluster/launch/open_folder.hpp"
#include "cluster/launch/run_lock.hpp"

namespace troupe::cluster {

using namespace run;

class RunDisk::Place {
 public:
  explicit Place(const Path& root) : lock_(RunFolder{root}), folder_(root) {}

  const OpenFolder& folder() const { return folder_; }

  /// A folder that is being written to often survives `rm -r` as a shell, so this asks for the files that make it ours.
  bool is_lost() {
    const RunFolder files{folder_.path()};
    if (lock_.is_gone_from(files)) return true;
    if (access(files.record().c_str(), F_OK) != 0) return had_record_ && errno == ENOENT;
    had_record_ = true;
    return false;
  }

 private:
  RunLock lock_;
  OpenFolder folder_;
  std::atomic<bool> had_record_ = false;
};

/// Calls `call` with the path by which this process gets at the folder.
template <class Call>
auto RunDisk::reach(const Path& path, const Call& call) {
  const std::shared_ptr<Place> now = place();
  if (now->is_lost()) throw DiskError("reach", path, std::make_error_code(std::errc::no_such_file_or_directory));
  try {
    return call(now->folder().path());
  } catch (const DiskError& error) {
    throw error.of(locate(path));
  }
}

RunDisk::RunDisk(RunFolder folder)
    : folder_(std::move(folder)),
      place_(std::make_shared<Place>(folder_.root)),
      first_location_(canonical(folder_.root)) {}

std::optional<std::uint64_t> RunDisk::size(const Path& file) {
  return reach(file, [&](const Path& root) { return real_disk().size(within(root, file)); });
}

Bytes RunDisk::read(const Path& file, std::uint64_t offset, std::uint64_t count) {
  return reach(file, [&](const Path& root) { return real_disk().read(within(root, file), offset, count); });
}

void RunDisk::write(const Path& file, std::uint64_t keep, ByteView bytes) {
  reach(file, [&](const Path& root) { real_disk().write(within(root, file), keep, bytes); });
}

void RunDisk::read_at(const Path& file, std::uint64_t offset, std::span<std::byte> into) {
  reach(file, [&](const Path& root) { real_disk().read_at(within(root, file), offset, into); });
}

void RunDisk::write_at(const Path& file, std::uint64_t offset, ByteView bytes) {
  reach(file, [&](const Path& root) { real_disk().write_at(within(root, file), offset, bytes); });
}

void RunDisk::for_each(std::int64_t count, const std::function<void(std::int64_t)>& task) {
  real_disk().for_each(count, task);
}

void RunDisk::sync(const Path& path) {
  reach(path, [&](const Path& root) { real_disk().sync(within(root, path)); });
}

void RunDisk::rename(const Path& from, const Path& to) {
  reach(to, [&](const Path& root) { real_disk().rename(within(root, from), within(root, to)); });
}

void RunDisk::remove(const Path& path) {
  reach(path, [&](const Path& root) { real_disk().remove(within(root, path)); });
}

void RunDisk::make_folder(const Path& folder) {
  reach(folder, [&](const Path& root) { real_disk().make_folder(within(root, folder)); });
}

std::vector<std::string> RunDisk::list(const Path& folder) {
  return reach(folder, [&](const Path& root) { return real_disk().list(within(root, folder)); });
}

Disk::Path RunDisk::locate(const Path& path) { return within(place()->folder().location(), path); }

bool RunDisk::has_lost_folder() { return place()->is_lost(); }

bool RunDisk::renew_folder() {
  std::error_code ignored;
  for (const Path& parent : {first_location_.parent_path(), std::filesystem::temp_directory_path(ignored)}) {
    create_directories(parent, ignored);
    std::string name = (parent / first_location_.filename()).string() + "-rescued-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) continue;
    try {
      const auto renewed = std::make_shared<Place>(name);
      const std::scoped_lock lock(mutex_);
      place_ = renewed;
      return true;
    } catch (const Error&) {
      std::filesystem::remove_all(name, ignored);
    }
  }
  return false;
}

std::shared_ptr<RunDisk::Place> RunDisk::place() const {
  const std::scoped_lock lock(mutex_);
  return place_;
}

/// What `path` is called if the folder is called `root`.
Disk::Path RunDisk::within(const Path& root, const Path& path) const {
  const Path rest = path.lexically_relative(folder_.root);
  detail::ensure(!rest.empty() && *rest.begin() != "..", "a job's files are in its folder");
  return rest == "." ? root : root / rest;
}

}  // namespace troupe::cluster
