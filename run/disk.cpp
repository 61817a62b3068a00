#include "run/disk.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <system_error>
#include <utility>

#include "run/descriptor.hpp"
#include "troupe/core/detail/topology.hpp"
#include "troupe/core/error.hpp"

namespace troupe::run {
namespace {

namespace fs = std::filesystem;

void check(std::error_code fault, const char* action, const fs::path& path) {
  if (fault) throw DiskError(action, path, fault);
}

void check(bool succeeded, const char* action, const fs::path& path) {
  if (!succeeded) check(std::error_code(errno, std::generic_category()), action, path);
}

Descriptor open(const fs::path& path, int flags, const char* action) {
  Descriptor file(::open(path.c_str(), flags | O_CLOEXEC, 0666));
  check(file.valid(), action, path);
  return file;
}

void fill_from(const Descriptor& source, const fs::path& file, std::uint64_t offset, std::span<std::byte> into) {
  for (std::uint64_t done = 0; done < into.size();) {
    const ssize_t got = TEMP_FAILURE_RETRY(pread(source.get(), &into[done], into.size() - done, offset + done));
    check(got >= 0, "read", file);
    if (got == 0) throw Error(fmt::format("cannot read {}: it ends after {} bytes", file.string(), offset + done));
    done += got;
  }
}

class RealDisk final : public Disk {
 public:
  std::optional<std::uint64_t> size(const Path& file) override {
    std::error_code fault;
    const std::uint64_t bytes = fs::file_size(file, fault);
    if (fault == std::errc::no_such_file_or_directory || fault == std::errc::not_a_directory) return std::nullopt;
    check(fault, "read", file);
    return bytes;
  }

  Bytes read(const Path& file, std::uint64_t offset, std::uint64_t count) override {
    const Descriptor source = open(file, O_RDONLY, "read");
    struct stat facts{};
    check(fstat(source.get(), &facts) == 0, "read", file);
    count = std::min(count, std::max<std::uint64_t>(facts.st_size, offset) - offset);
    Bytes bytes(count);
    fill_from(source, file, offset, bytes);
    return bytes;
  }

  // It appends, since writing at an offset would leave a hole of NULs in a file that another program has just emptied.
  void write(const Path& file, std::uint64_t keep, ByteView bytes) override {
    const Descriptor target = open(file, O_WRONLY | O_CREAT | O_APPEND, "write");
    struct stat facts{};
    check(fstat(target.get(), &facts) == 0, "write", file);
    if (std::cmp_greater(facts.st_size, keep)) check(ftruncate(target.get(), keep) == 0, "write", file);
    for (std::uint64_t done = 0; done < bytes.size();) {
      const ssize_t put = TEMP_FAILURE_RETRY(::write(target.get(), &bytes[done], bytes.size() - done));
      check(put > 0, "write", file);
      done += put;
    }
  }

  void read_at(const Path& file, std::uint64_t offset, std::span<std::byte> into) override {
    fill_from(open(file, O_RDONLY, "read"), file, offset, into);
  }

  void write_at(const Path& file, std::uint64_t offset, ByteView bytes) override {
    const Descriptor target = open(file, O_WRONLY, "write");
    for (std::uint64_t done = 0; done < bytes.size();) {
      const ssize_t put = TEMP_FAILURE_RETRY(pwrite(target.get(), &bytes[done], bytes.size() - done, offset + done));
      check(put > 0, "write", file);
      done += put;
    }
    // The disk then works while later pieces are made, and `sync` has little left to do. That reports any fault.
    if (bytes.size() >= 1 << 20) sync_file_range(target.get(), offset, bytes.size(), SYNC_FILE_RANGE_WRITE);
  }

  void for_each(std::int64_t count, const std::function<void(std::int64_t)>& task) override {
    std::atomic<std::int64_t> next = 0;
    const auto work = [&] {
      try {
        for (std::int64_t i = next++; i < count; i = next++) task(i);
      } catch (...) {
        next = count;
        throw;
      }
    };
    const auto threads = std::min<std::int64_t>({count, 8, std::ssize(detail::allowed_cpus())});
    std::vector<std::future<void>> others;  // Their destructors wait, should this thread throw.
    for (std::int64_t i = 1; i < threads; ++i) others.push_back(std::async(std::launch::async, work));
    work();
    for (auto& other : others) other.get();
  }

  void sync(const Path& path) override {
    const Descriptor target = open(path, O_RDONLY, "write");
    check(fsync(target.get()) == 0 || errno == EINVAL, "write", path);  // Some file systems cannot sync a folder.
  }

  void rename(const Path& from, const Path& to) override {
    check(::rename(from.c_str(), to.c_str()) == 0, "write", to);
  }

  void remove(const Path& path) override {
    std::error_code fault;
    fs::remove_all(path, fault);
    check(fault, "remove", path);
  }

  void make_folder(const Path& folder) override {
    std::error_code fault;
    fs::create_directories(folder, fault);
    check(fault, "create", folder);
  }

  std::vector<std::string> list(const Path& folder) override {
    std::vector<std::string> names;
    std::error_code fault;
    for (const auto& entry : fs::directory_iterator(folder, fault)) names.push_back(entry.path().filename());
    if (fault != std::errc::no_such_file_or_directory) check(fault, "read", folder);
    return names;
  }
};

}  // namespace

DiskError::DiskError(const char* action, const std::filesystem::path& path, std::error_code cause)
    : Error(fmt::format("cannot {} {}: {}", action, path.string(), cause.message())), action_(action), cause_(cause) {}

void Disk::replace(const Path& file, ByteView bytes, Survives survives) {
  const Path partial = file.parent_path() / fmt::format(".{}.partial", file.filename().string());
  try {
    write(partial, 0, bytes);
    if (survives == Survives::machine) sync(partial);
    rename(partial, file);
  } catch (const Error&) {
    remove(partial);  // The disk may be full.
    throw;
  }
  if (survives == Survives::machine) sync(file.parent_path());
}

Disk& real_disk() {
  static RealDisk disk;
  return disk;
}

}  // namespace troupe::run
