#include "run/final_model.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "run/checkpoints.hpp"

namespace troupe::run {

void write_model(Disk& disk, const RunFolder& folder, ByteView model) {
  disk.replace(folder.model(), model);
  const std::string line =
      fmt::format("{}  {}\n", sha256(model), folder.model().filename().string());  // As sha256sum's.
  disk.replace(folder.model_digest(), bytes_of(line));
}

// The model is a copy of a checkpoint's, so a manifest vouches for it where its own digest is missing or out of date.
bool is_model_damaged(Disk& disk, const RunFolder& folder, ByteView model, Step end) {
  const std::string digest = sha256(model);
  const bool has_digest = disk.size(folder.model_digest()).has_value();
  if (has_digest && text_of(disk.read(folder.model_digest(), 0, digest.size())) == digest) return false;
  const Checkpoints checkpoints(disk, folder, {});
  if (!has_digest && checkpoints.model_digest(end).empty()) return false;
  return std::ranges::none_of(checkpoints.newest_first(),
                              [&](Step step) { return checkpoints.model_digest(step) == digest; });
}

}  // namespace troupe::run
