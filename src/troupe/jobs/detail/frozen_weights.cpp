#include "troupe/jobs/detail/frozen_weights.hpp"

#include <fmt/format.h>

#include "troupe/core/detail/file.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/digest.hpp"
#include "troupe/jobs/detail/model_source.hpp"
#include "troupe/store/detail/digests.hpp"
#include "troupe/store/detail/floats.hpp"

namespace troupe::detail {
namespace {

namespace fs = std::filesystem;

/// They have a file of their own until the run has a final model.
SavedTensors tensors_beside_record(const fs::path& folder) try {
  const fs::path own = folder / frozen_weights_name;
  return saved_tensors(safetensors::Weights(is_there(own) ? own : folder));
} catch (const InputError& error) {
  refuse_frozen_tensors(folder, error.what());
}

SavedTensor checked_against(Digest digest, SavedTensor tensor, const fs::path& folder) {
  tensor.bytes = [unchecked = tensor, digest, folder] {
    std::vector<std::byte> bytes = unchecked.bytes();
    if (Digest{std::ssize(bytes), content_digest(bytes)} == digest) return bytes;
    refuse_frozen_tensors(
        folder, fmt::format("{:.200?} in {} fails its checksum", unchecked.name, unchecked.entry.file.string()));
  };
  tensor.read = [bytes = tensor.bytes, entry = tensor.entry] { return widen({"", entry.dtype, entry.shape, bytes()}); };
  tensor.digest = [digest] { return digest.xxh3; };
  tensor.is_frozen = true;
  return tensor;
}

}  // namespace

void add_frozen_tensors(SavedTensors& tensors, const fs::path& folder) {
  if (!is_there(folder / frozen_record_name)) return;
  auto record = parse_frozen_record(read_file(folder / frozen_record_name, 16 << 20));
  if (!record) refuse_frozen_tensors(folder, fmt::format("{} is damaged", frozen_record_name));
  std::erase_if(*record, [&](const auto& entry) { return tensors.contains(entry.first); });
  if (record->empty()) return;
  const SavedTensors held = tensors_beside_record(folder);
  for (const auto& [name, digest] : *record) {
    if (!held.contains(name)) refuse_frozen_tensors(folder, fmt::format("{:.200?} is missing", name));
    tensors[name] = checked_against(digest, held.at(name), folder);
  }
}

void refuse_frozen_tensors(const fs::path& folder, std::string_view fault) {
  throw InputError(fmt::format("cannot use the frozen weights in {}: {}; the run's `train` command restores them",
                               folder.string(), fault));
}

}  // namespace troupe::detail
