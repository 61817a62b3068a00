#pragma once

#include "run/checkpoints.hpp"

namespace troupe::run_test {

/// Begins a save named "a", and writes both files in pieces of four bytes, the last one first.
inline std::vector<run::FilePiece> write_pieces(run::Disk& disk, run::Checkpoints& checkpoints, run::ByteView model) {
  const std::filesystem::path folder = checkpoints.begin("a");
  std::vector<run::FilePiece> pieces;
  for (const auto& [file, bytes] :
       {std::pair(run::StateFile::model, model), std::pair(run::StateFile::optimizer, run::bytes_of("moments"))}) {
    for (std::int64_t offset = (std::ssize(bytes) - 1) / 4 * 4; offset >= 0; offset -= 4) {
      const run::ByteView piece = bytes.subspan(offset, std::min<std::int64_t>(4, std::ssize(bytes) - offset));
      disk.write_at(folder / run::name_of(file), offset, piece);
      pieces.push_back({file, offset, std::ssize(piece), run::piece_digest(piece)});
    }
  }
  return pieces;
}

inline std::string contents(run::Disk& disk, const std::filesystem::path& file) {
  return std::string(run::text_of(disk.read_all(file)));
}

inline void flip_last_byte(run::Disk& disk, const std::filesystem::path& file) {
  run::Bytes bytes = disk.read_all(file);
  bytes.back() ^= std::byte{1};
  disk.write(file, 0, bytes);
}

}  // namespace troupe::run_test
