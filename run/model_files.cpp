#include "run/model_files.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "run/json.hpp"

namespace troupe::run {
namespace {

using detail::shard_index_name;
using detail::TensorPlace;
using detail::weights_name;

std::string shard_name(std::size_t number, std::size_t count) {
  return fmt::format("model-{:05}-of-{:05}.safetensors", number, count);
}

Disk::Path partial_of(const Disk::Path& file) {
  return file.parent_path() / fmt::format(".{}.partial", file.filename().string());
}

/// Writes and syncs `file`, and shows all its bytes to `observe`.
void write_unpublished(Disk& disk, const Disk::Path& file, const TensorSources& tensors, const ByteSink& observe) {
  std::vector<TensorPlace> places;
  for (const auto& [name, tensor] : tensors) places.push_back({name, tensor.dtype, tensor.shape});
  const detail::FileLayout layout = detail::lay_out_tensors(std::move(places));
  disk.write(file, 0, {});
  std::int64_t written = 0;
  const ByteSink append = [&](ByteView bytes) {
    disk.write_at(file, written, bytes);
    observe(bytes);
    written += std::ssize(bytes);
  };
  append(bytes_of(layout.header));
  for (const TensorPlace& place : layout.tensors) {
    tensors.at(place.name).copy(append);
    if (written == place.offset + place.bytes) continue;
    throw Error(fmt::format("tensor {:?} has {} bytes, expected {}", place.name, written - place.offset, place.bytes));
  }
  disk.sync(file);
}

/// By the names of their files.
std::map<std::string, TensorSources> cut_into_shards(const TensorSources& tensors, std::int64_t shard_bytes) {
  std::vector<TensorSources> shards(1);
  std::int64_t filled = 0;
  for (const auto& [name, tensor] : tensors) {
    const std::int64_t bytes = detail::stored_size(tensor.dtype, tensor.shape);
    if (filled > 0 && filled + bytes > shard_bytes) {
      shards.emplace_back();
      filled = 0;
    }
    shards.back()[name] = tensor;
    filled += bytes;
  }
  std::map<std::string, TensorSources> named;
  for (std::size_t i = 0; i < shards.size(); ++i) {
    named[shards.size() == 1 ? std::string(weights_name) : shard_name(i + 1, shards.size())] = std::move(shards[i]);
  }
  return named;
}

std::string index_of_shards(const std::map<std::string, TensorSources>& shards) {
  std::map<std::string, std::string> files;
  std::int64_t total = 0;
  for (const auto& [file, tensors] : shards) {
    for (const auto& [name, tensor] : tensors) {
      files[name] = file;
      total += detail::stored_size(tensor.dtype, tensor.shape);
    }
  }
  return to_text(Json{{"metadata", {{"total_size", total}}}, {"weight_map", files}}, 2);
}

}  // namespace

void write_tensor_file(Disk& disk, const Disk::Path& file, const TensorSources& tensors) {
  try {
    write_unpublished(disk, partial_of(file), tensors, [](ByteView) {});
    disk.rename(partial_of(file), file);
  } catch (const Error&) {
    disk.remove(partial_of(file));  // The disk may be full.
    throw;
  }
  disk.sync(file.parent_path());
}

std::map<std::string, std::string> write_model_files(Disk& disk, const Disk::Path& folder, const TensorSources& tensors,
                                                     std::int64_t shard_bytes) {
  const auto shards = cut_into_shards(tensors, shard_bytes);
  std::map<std::string, std::string> sums;
  try {
    for (const auto& [name, shard] : shards) {
      Sha256 sum;
      write_unpublished(disk, partial_of(folder / name), shard, [&](ByteView bytes) { sum.add(bytes); });
      sums[name] = sum.finish();
    }
    for (const auto& [name, shard] : shards) disk.rename(partial_of(folder / name), folder / name);
  } catch (const Error&) {
    for (const auto& [name, shard] : shards) disk.remove(partial_of(folder / name));
    throw;
  }
  if (shards.size() > 1) {
    const std::string index = index_of_shards(shards);
    disk.replace(folder / shard_index_name, bytes_of(index));
    sums[std::string(shard_index_name)] = sha256(bytes_of(index));
  }
  disk.sync(folder);
  for (const std::string& name : model_files(disk, folder)) {
    if (!sums.contains(name)) disk.remove(folder / name);
  }
  return sums;
}

bool is_model_file(std::string name) {
  std::ranges::replace_if(name, [](char letter) { return letter >= '0' && letter <= '9'; }, '0');
  return name == weights_name || name == shard_index_name || name == shard_name(0, 0);
}

std::vector<std::string> model_files(Disk& disk, const Disk::Path& folder) {
  std::vector<std::string> names = disk.list(folder);
  std::erase_if(names, [](const std::string& name) { return !is_model_file(name); });
  std::ranges::sort(names);
  return names;
}

std::vector<TensorPlace> tensors_in(Disk& disk, const Disk::Path& file) {
  const std::string origin = disk.locate(file).string();
  const std::int64_t header = detail::header_bytes(disk.read(file, 0, sizeof(std::uint64_t)), origin);
  std::vector<TensorPlace> places = detail::read_file_layout(disk.read(file, 0, header), origin);
  const std::int64_t end = places.empty() ? header : places.back().offset + places.back().bytes;
  if (const std::uint64_t size = disk.size(file).value_or(0); std::cmp_not_equal(size, end)) {
    throw InputError(fmt::format("{}: has {} bytes, and its header describes {}", origin, size, end));
  }
  return places;
}

}  // namespace troupe::run
