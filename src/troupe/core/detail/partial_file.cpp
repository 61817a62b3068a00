#include "troupe/core/detail/partial_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>

#include <atomic>
#include <random>
#include <thread>

#include "troupe/core/error.hpp"

namespace troupe::detail {
namespace {

namespace fs = std::filesystem;

std::atomic<std::int64_t> partial_growths = 0;

/// Whether the lock is now ours.
bool wait_for(const Descriptor& lock, const fs::path& partial, std::chrono::milliseconds patience) {
  using Clock = std::chrono::steady_clock;
  auto grown_at = Clock::now();
  std::uintmax_t size = 0;
  while (::flock(lock.number(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK || Clock::now() - grown_at > patience) return false;
    std::error_code absent;
    if (const auto now = fs::file_size(partial, absent); std::exchange(size, now) != now) {
      grown_at = Clock::now();
      ++partial_growths;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return true;
}

}  // namespace

// A process id would not do: containers that share a folder all have the same.
PartialFile::PartialFile(const fs::path& file)
    : PartialFile(file, fmt::format("{}.{}-{}.tmp", file.string(), ::getpid(), std::random_device()())) {}

PartialFile::PartialFile(fs::path file, fs::path partial)
    : file_(std::move(file)), partial_(std::move(partial)), out_(open_file(partial_, O_WRONLY | O_CREAT | O_APPEND)) {
  check(out_.is_open());
}

PartialFile::~PartialFile() {
  if (!published_) ::unlink(partial_.c_str());
}

void PartialFile::check(bool good) const {
  if (good) return;
  const std::string cause = std::generic_category().message(errno);
  throw Error(fmt::format("{}: cannot be written: {}", file_.string(), cause));
}

std::uint64_t PartialFile::size() const {
  const off_t end = ::lseek(out_.number(), 0, SEEK_END);
  check(end >= 0);
  return end;
}

void PartialFile::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(out_.number(), bytes.data(), bytes.size());
    check(written >= 0 || errno == EINTR);
    if (written > 0) bytes = bytes.subspan(written);
  }
  ++partial_growths;
}

void PartialFile::clear() { check(::ftruncate(out_.number(), 0) == 0); }

void PartialFile::publish() {
  check(::fsync(out_.number()) == 0 && ::rename(partial_.c_str(), file_.c_str()) == 0);
  published_ = true;
  // Some network file systems cannot sync a folder; the file is whole either way.
  const Descriptor folder = open_file(file_.has_parent_path() ? file_.parent_path() : ".", O_RDONLY | O_DIRECTORY);
  if (folder.is_open()) ::fsync(folder.number());
}

void make_once(const fs::path& file, const fs::path& lock, const std::function<void(PartialFile&)>& fill,
               std::chrono::milliseconds patience) {
  std::error_code reported_by_writing;
  if (fs::exists(file, reported_by_writing)) return;
  for (const fs::path& path : {file, lock}) fs::create_directories(path.parent_path(), reported_by_writing);
  const fs::path shared = file.string() + ".incomplete";
  const Descriptor held = open_file(lock, O_RDWR | O_CREAT);
  const bool alone = held.is_open() && wait_for(held, shared, patience);
  if (fs::exists(file, reported_by_writing)) return;
  PartialFile partial = alone ? PartialFile(file, shared) : PartialFile(file);
  fill(partial);
  partial.publish();
}

std::int64_t writing_progress() { return partial_growths; }

}  // namespace troupe::detail
