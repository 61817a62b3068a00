#include "troupe/core/detail/file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <system_error>

#include "troupe/core/detail/partial_file.hpp"
#include "troupe/core/error.hpp"

namespace troupe::detail {
namespace {

[[noreturn]] void cannot_read(const std::filesystem::path& file, int cause) {
  throw InputError(fmt::format("{}: cannot be read: {}", file.string(), std::generic_category().message(cause)));
}

}  // namespace

std::string read_file(const std::filesystem::path& file, std::size_t limit) {
  const Descriptor in = open_file(file, O_RDONLY);
  if (!in.is_open()) cannot_read(file, errno);
  std::string content;
  if (struct stat status{}; ::fstat(in.number(), &status) == 0) {
    content.reserve(std::min<std::size_t>(status.st_size, limit));
  }
  std::array<char, 16384> block{};
  while (const ssize_t count = ::read(in.number(), block.data(), block.size())) {
    if (count < 0 && errno != EINTR) cannot_read(file, errno);
    if (count > 0) content.append(block.data(), count);
    if (content.size() > limit) {
      throw InputError(fmt::format("{}: is larger than the limit of {} bytes", file.string(), limit));
    }
  }
  return content;
}

void replace_file(const std::filesystem::path& file, std::span<const std::span<const std::byte>> pieces) {
  PartialFile partial(file);
  for (const auto piece : pieces) partial.append(piece);
  partial.publish();
}

std::filesystem::path cache_home() {
  if (const char* const cache = std::getenv("XDG_CACHE_HOME"); cache != nullptr && *cache != 0) {
    return std::filesystem::absolute(cache);
  }
  const char* const home = std::getenv("HOME");
  return std::filesystem::absolute(home != nullptr && *home != 0 ? home : ".") / ".cache";
}

MappedFile::MappedFile(const std::filesystem::path& file, Access access) {
  const Descriptor in = open_file(file, O_RDONLY | O_NONBLOCK);  // Opening a pipe would otherwise wait for its writer.
  struct stat status{};
  if (!in.is_open() || ::fstat(in.number(), &status) != 0) cannot_read(file, errno);
  if (S_ISDIR(status.st_mode)) cannot_read(file, EISDIR);
  if (!S_ISREG(status.st_mode)) throw InputError(fmt::format("{}: is not a regular file", file.string()));
  if (status.st_size == 0) return;
  const auto size = static_cast<std::size_t>(status.st_size);
  void* const start = ::mmap(nullptr, size, PROT_READ, MAP_SHARED, in.number(), 0);
  if (start == MAP_FAILED) cannot_read(file, errno);
  if (access == Access::scattered) ::madvise(start, size, MADV_RANDOM);
  bytes_ = {static_cast<std::byte*>(start), size};
}

void MappedFile::release(std::span<const std::byte> part) const {
  if (part.empty()) return;
  constexpr std::size_t grain = 2 << 20;  // A fault maps its neighbours too, up to a huge page of them.
  const auto offset = static_cast<std::size_t>(part.data() - bytes_.data());
  const std::size_t begin = offset / grain * grain;
  const std::size_t end = std::min(bytes_.size(), (offset + part.size() + grain - 1) / grain * grain);
  ::madvise(&bytes_[begin], end - begin, MADV_DONTNEED);
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
}

}  // namespace troupe::detail
