#include "run/digests.hpp"

#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <utility>

namespace troupe::run {
namespace {

std::uint64_t digest_on_disk(Disk& disk, const Stretch& stretch) {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(), XXH3_freeState);
  if (!state) throw std::bad_alloc();
  XXH3_64bits_reset(state.get());
  stream_file(disk, stretch.file, stretch.offset, stretch.digest.bytes,
              [&](ByteView block) { XXH3_64bits_update(state.get(), block.data(), block.size()); });
  return XXH3_64bits_digest(state.get());
}

}  // namespace

void stream_file(Disk& disk, const Disk::Path& file, std::int64_t offset, std::int64_t bytes, const ByteSink& sink) {
  constexpr std::int64_t block_bytes = 1 << 20;  // It is still in the cache when the sink reads it.
  Bytes buffer(std::min(bytes, block_bytes));
  for (std::int64_t done = 0; done < bytes; done += block_bytes) {
    const std::span block = std::span(buffer).first(std::min(bytes - done, block_bytes));
    disk.read_at(file, offset + done, block);
    sink(block);
  }
}

std::uint64_t piece_digest(ByteView bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

bool all_match(Disk& disk, std::span<const Stretch> stretches) {
  std::atomic<bool> intact = true;
  disk.for_each(std::ssize(stretches), [&](std::int64_t i) {
    if (intact && digest_on_disk(disk, stretches[i]) != stretches[i].digest.xxh3) intact = false;
  });
  return intact;
}

std::string file_sha256(Disk& disk, const Disk::Path& file) {
  const auto size = disk.size(file);
  if (!size) return "";
  Sha256 sum;
  stream_file(disk, file, 0, static_cast<std::int64_t>(*size), [&](ByteView block) { sum.add(block); });
  return sum.finish();
}

bool FileDigests::match(Disk& disk, const Disk::Path& file) const {
  if (const auto size = disk.size(file); !size || std::cmp_not_equal(*size, bytes)) return false;
  if (!sha256.empty()) return file_sha256(disk, file) == sha256;
  std::vector<Stretch> stretches;
  std::int64_t covered = 0;
  for (const detail::Digest& piece : pieces) {
    if (piece.bytes > bytes - covered) return false;
    stretches.push_back({file, covered, piece});
    covered += piece.bytes;
  }
  return covered == bytes && all_match(disk, stretches);
}

}  // namespace troupe::run
