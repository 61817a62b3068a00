#include "collective/tcp/shared_memory.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>
#include <utility>

namespace troupe::collective::tcp {
namespace {

std::string name_of(const Offer& offer) { return fmt::format("troupe-{:016x}", offer.nonce); }

bool leads_to(const std::string& path, const Offer& offer) {
  std::array<char, 64> target{};
  return readlink(path.c_str(), target.data(), target.size() - 1) > 0 &&
         std::string_view(target.data()).find("memfd:" + name_of(offer)) <= 1;
}

std::unique_ptr<SharedMemory> map(detail::Descriptor file, std::size_t bytes, const Offer& offer, bool made_here) {
  void* const start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.number(), 0);
  if (start == MAP_FAILED) return {};
  return std::make_unique<SharedMemory>(
      SharedMemory{{static_cast<std::byte*>(start), {bytes}}, std::move(file), offer, made_here});
}

}  // namespace

void SharedMemory::Unmap::operator()(std::byte* start) const { munmap(start, bytes); }

std::unique_ptr<SharedMemory> make_shared_memory(std::size_t bytes) {
  // It counts as a file, and one beyond the limit would bring SIGXFSZ.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < bytes) return {};
  std::random_device random;
  Offer offer{.pid = getpid(), .nonce = (std::uint64_t{random()} << 32) | random() | 1};
  detail::Descriptor file(memfd_create(name_of(offer).c_str(), MFD_CLOEXEC));
  offer.descriptor = file.number();
  // All pages are taken now, since a lack of one later would bring SIGBUS.
  if (!file.is_open() || fchmod(file.number(), S_IRUSR | S_IWUSR) != 0 ||
      posix_fallocate(file.number(), 0, static_cast<off_t>(bytes)) != 0) {
    return {};
  }
  return map(std::move(file), bytes, offer, true);
}

std::unique_ptr<SharedMemory> open_shared_memory(const Offer& offer, std::size_t bytes) {
  // In another container, the same numbers may lead to any file of any process.
  const std::string path = fmt::format("/proc/{}/fd/{}", offer.pid, offer.descriptor);
  if (!leads_to(path, offer)) return {};
  detail::Descriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (!leads_to(fmt::format("/proc/self/fd/{}", file.number()), offer) ||
      std::cmp_not_equal(lseek(file.number(), 0, SEEK_END), bytes)) {
    return {};
  }
  return map(std::move(file), bytes, offer, false);
}

}  // namespace troupe::collective::tcp
