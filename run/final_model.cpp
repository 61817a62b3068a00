#include "run/final_model.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace troupe::run {
namespace {

using Sums = std::map<std::string, std::string>;

/// Each adds its digest to `record` as it is read.
TensorSources sources_of(const FrozenTensors& frozen, detail::FrozenRecord& record) {
  TensorSources sources;
  for (const auto& entry : frozen) {
    sources[entry.first] = {entry.second.dtype, entry.second.shape, [&entry, &record](const ByteSink& sink) {
                              const Bytes bytes = entry.second.read();
                              record[entry.first] = {std::ssize(bytes), piece_digest(bytes)};
                              sink(bytes);
                            }};
  }
  return sources;
}

/// The files in which readers look for the frozen tensors.
std::vector<Disk::Path> frozen_holders(Disk& disk, const RunFolder& folder) {
  if (disk.size(folder.frozen())) return {folder.frozen()};
  std::vector<Disk::Path> files;
  for (const std::string& name : model_files(disk, folder.root)) {
    if (name != detail::shard_index_name) files.push_back(folder.root / name);
  }
  return files;
}

bool holds_frozen(Disk& disk, const RunFolder& folder, const FrozenTensors& frozen,
                  const detail::FrozenRecord& record) try {
  std::vector<Stretch> stretches;
  for (const Disk::Path& file : frozen_holders(disk, folder)) {
    for (const detail::TensorPlace& place : tensors_in(disk, file)) {
      const auto digest = record.find(place.name);
      if (digest == record.end() || !frozen.contains(place.name)) continue;
      if (digest->second.bytes != place.bytes || frozen.at(place.name).shape != place.shape) return false;
      stretches.push_back({file, place.offset, digest->second});
    }
  }
  return stretches.size() == frozen.size() && record.size() == frozen.size() && all_match(disk, stretches);
} catch (const InputError&) {
  return false;  // A header is damaged.
}

/// Writes the record, and the tensors unless the folder has them.
void write_frozen(Disk& disk, const RunFolder& folder, const FrozenTensors& frozen) {
  detail::FrozenRecord record;
  const TensorSources sources = sources_of(frozen, record);
  const bool may_hold = !frozen_holders(disk, folder).empty();
  if (may_hold) {
    for (const auto& [name, source] : sources) source.copy([](ByteView) {});
  }
  if (!may_hold || !holds_frozen(disk, folder, frozen, record)) write_tensor_file(disk, folder.frozen(), sources);
  disk.replace(folder.frozen_record(), bytes_of(detail::frozen_record_text(record)));
}

/// As sha256sum prints them.
void write_sums(Disk& disk, const RunFolder& folder, const Sums& sums) {
  std::string lines;
  for (const auto& [name, sum] : sums) lines += fmt::format("{}  {}\n", sum, name);
  disk.replace(folder.model_digest(), bytes_of(lines));
}

}  // namespace

void keep_frozen(Disk& disk, const RunFolder& folder, const FrozenTensors& frozen) {
  if (frozen.empty() || (disk.size(folder.frozen_record()) && !frozen_holders(disk, folder).empty())) return;
  write_frozen(disk, folder, frozen);
}

bool repair_frozen(Disk& disk, const RunFolder& folder, const FrozenTensors& frozen) {
  if (frozen.empty()) return false;
  const bool has_record = disk.size(folder.frozen_record()).has_value();
  if (has_record) {
    const auto record = detail::parse_frozen_record(text_of(disk.read_all(folder.frozen_record())));
    if (record && holds_frozen(disk, folder, frozen, *record)) return false;
  }
  write_frozen(disk, folder, frozen);
  return has_record;
}

void write_model(Disk& disk, const RunFolder& folder, Step checkpoint, const FrozenTensors& frozen,
                 std::int64_t shard_bytes) {
  const Disk::Path file = Checkpoints(disk, folder, {}).verified(checkpoint, StateFile::model);
  TensorSources tensors;
  const auto take = [&](const Disk::Path& from, const detail::TensorPlace& place) {
    const auto copy = [&disk, from, place](const ByteSink& sink) {
      stream_file(disk, from, place.offset, place.bytes, sink);
    };
    tensors.try_emplace(place.name, TensorSource{place.dtype, place.shape, copy});
  };
  // From the folder's own copy, since the file that the job began with may have been overwritten meanwhile.
  repair_frozen(disk, folder, frozen);
  for (const Disk::Path& holder : frozen.empty() ? std::vector<Disk::Path>() : frozen_holders(disk, folder)) {
    for (const detail::TensorPlace& place : tensors_in(disk, holder)) {
      if (frozen.contains(place.name)) take(holder, place);
    }
  }
  for (const detail::TensorPlace& place : tensors_in(disk, file)) take(file, place);
  write_sums(disk, folder, write_model_files(disk, folder.root, tensors, shard_bytes));
  if (!frozen.empty()) disk.remove(folder.frozen());
}

void write_model_file(Disk& disk, const RunFolder& folder, ByteView model) {
  disk.replace(folder.model(), model);
  write_sums(disk, folder, {{std::string(detail::weights_name), sha256(model)}});
}

std::filesystem::path model_path(Disk& disk, const RunFolder& folder) {
  return !disk.size(folder.model()) && disk.size(folder.model_index()) ? folder.model_index() : folder.model();
}

std::vector<std::string> damaged_model_files(Disk& disk, const RunFolder& folder, Step end) {
  const Checkpoints checkpoints(disk, folder, {});
  const std::vector<Step> steps = checkpoints.newest_first();
  const bool has_sums = disk.size(folder.model_digest()).has_value();
  if (!has_sums && !checkpoints.digests(end, StateFile::model)) return {};

  Sums sums = has_sums ? detail::parse_sha256_lines(text_of(disk.read_all(folder.model_digest()))) : Sums();
  std::erase_if(sums, [](const auto& line) { return !is_model_file(line.first); });
  for (const std::string& name : model_files(disk, folder.root)) sums.try_emplace(name);
  const std::vector<Sums::value_type> files(sums.begin(), sums.end());
  std::vector<std::string> damaged(files.size());
  disk.for_each(std::ssize(files), [&](std::int64_t i) {
    const auto& [name, sum] = files[i];
    if (sum.empty() || file_sha256(disk, folder.root / name) != sum) damaged[i] = name;
  });
  std::erase(damaged, "");

  // A model that is a copy of a checkpoint's has its manifest to vouch for it, should its own digest be what is
  // damaged.
  const auto vouches = [&](Step step) {
    const auto digests = checkpoints.digests(step, StateFile::model);
    return digests && digests->match(disk, folder.model());
  };
  return damaged.empty() || std::ranges::any_of(steps, vouches) ? std::vector<std::string>() : damaged;
}

}  // namespace troupe::run
