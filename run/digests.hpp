#pragma once

// Digests of files of any size, in a megabyte of memory for each thread.

#include "run/disk.hpp"
#include "troupe/store/detail/digests.hpp"

namespace troupe::run {

using ByteSink = std::function<void(ByteView)>;

/// Gives a stretch of a file to `sink`, a block at a time.
void stream_file(Disk& disk, const Disk::Path& file, std::int64_t offset, std::int64_t bytes, const ByteSink& sink);

/// The 64-bit XXH3.
std::uint64_t piece_digest(ByteView bytes);

/// What a stretch of a file should hold.
struct Stretch {
  Disk::Path file;
  std::int64_t offset = 0;
  detail::Digest digest;
};

/// Reads them in parallel. They must lie within their files.
bool all_match(Disk& disk, std::span<const Stretch> stretches);

/// Empty if the file is not there.
std::string file_sha256(Disk& disk, const Disk::Path& file);

/// What a checkpoint's manifest says of one of its files.
struct FileDigests {
  std::int64_t bytes = 0;
  std::string sha256;                  ///< In formats 1 and 2.
  std::vector<detail::Digest> pieces;  ///< Since format 3. They follow one another.

  bool match(Disk& disk, const Disk::Path& file) const;
};

}  // namespace troupe::run
