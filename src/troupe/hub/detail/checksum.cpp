#include "troupe/hub/detail/checksum.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <memory>

#include "troupe/core/detail/file.hpp"
#include "troupe/core/detail/partial_file.hpp"
#include "troupe/core/error.hpp"

namespace troupe::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t sha256_digits = 64;

/// What changes whenever the file's bytes do; empty if that cannot be told. No program can set the time of a change
/// back.
std::string stamp_of(const fs::path& file, std::chrono::nanoseconds tick) {
  struct stat status{};
  if (::stat(file.c_str(), &status) != 0) return {};
  const auto changed = std::chrono::seconds(status.st_ctim.tv_sec) + std::chrono::nanoseconds(status.st_ctim.tv_nsec);
  if (std::chrono::system_clock::now().time_since_epoch() - changed < tick) return {};
  return fmt::format("{} {} {}.{} {} ", status.st_ino, status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                     changed.count());
}

std::string recall_line(const fs::path& entry) {
  try {
    return read_file(entry, 4096);
  } catch (const InputError&) {
    return {};
  }
}

void keep_line(const fs::path& entry, std::string_view line) {
  try {
    fs::create_directories(entry.parent_path());
    fs::permissions(entry.parent_path(), fs::perms::owner_all);
    PartialFile partial(entry);
    fs::permissions(partial.path(), fs::perms::owner_read | fs::perms::owner_write);
    partial.append(std::as_bytes(std::span(line)));
    partial.publish();
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): a home that is read-only costs only time.
  }
}

}  // namespace

std::string checksum(Hash hash, std::string_view prefix, const MappedFile* file) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> state(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  std::array<unsigned char, EVP_MAX_MD_SIZE> sum{};
  unsigned size = 0;
  bool good = EVP_DigestInit(state.get(), hash == Hash::sha1 ? EVP_sha1() : EVP_sha256()) == 1 &&
              EVP_DigestUpdate(state.get(), prefix.data(), prefix.size()) == 1;
  for (std::size_t done = 0; good && file != nullptr && done < file->bytes().size();) {
    const auto part = file->bytes().subspan(done, std::min<std::size_t>(file->bytes().size() - done, 16 << 20));
    good = EVP_DigestUpdate(state.get(), part.data(), part.size()) == 1;
    file->release(part);
    done += part.size();
  }
  ensure(good && EVP_DigestFinal(state.get(), sum.data(), &size) == 1, "OpenSSL computes a checksum");
  return fmt::format("{:02x}", fmt::join(std::span(sum).first(size), ""));
}

std::string cached_sha256(const fs::path& file, std::chrono::nanoseconds tick) {
  std::error_code reported_by_reading;
  const fs::path real = fs::canonical(file, reported_by_reading);
  const fs::path entry = cache_home() / "troupe" / "digests" / checksum(Hash::sha1, real.native());
  const std::string stamp = stamp_of(file, tick);
  if (const std::string kept = recall_line(entry);
      !stamp.empty() && kept.starts_with(stamp) && kept.size() == stamp.size() + sha256_digits) {
    return kept.substr(stamp.size());
  }
  const MappedFile mapped(file, MappedFile::Access::whole);
  std::string sum = checksum(Hash::sha256, "", &mapped);
  if (!stamp.empty()) keep_line(entry, stamp + sum);
  return sum;
}

}  // namespace troupe::detail
