#include "actors/parcel.hpp"

#include <fmt/format.h>

#include <cstring>

#include "troupe/core/error.hpp"
#include "troupe/store/safetensors.hpp"

namespace troupe::actors {
namespace {

constexpr std::uint64_t chunk_size = std::uint64_t{256} << 10;
constexpr std::uint64_t window = 16 * chunk_size;

}  // namespace

Bytes pack(const ReplicaState& state) {
  return pack(ParcelFiles{safetensors::encode(state.model), safetensors::encode(state.optimizer)});
}

ReplicaState unpack(ByteView parcel) {
  const ParcelFiles files = files_of(parcel);
  return {safetensors::decode(files.model, "the model's state"),
          safetensors::decode(files.optimizer, "the optimizer's state")};
}

void check_parcel_size(std::uint64_t size, const Outline& outline) {
  constexpr std::uint64_t bytes_per_element = 16 * sizeof(float);
  std::uint64_t limit = std::uint64_t{64} << 20;  // For the files' headers.
  for (const auto& [name, type] : outline.model) limit += type.size() * bytes_per_element;
  if (size > limit) {
    throw Error(fmt::format("a state of {} bytes was announced; this model's limit is {}", size, limit));
  }
}

Chunk chunk_of(ByteView parcel, const Want& want) {
  const ByteView rest = parcel.subspan(std::min<std::uint64_t>(want.offset, parcel.size()));
  const ByteView bytes = rest.first(std::min<std::uint64_t>(rest.size(), chunk_size));
  return {Bytes(bytes.begin(), bytes.end())};
}

IncomingParcel::IncomingParcel(std::uint64_t size, Address<Want> sender) : size_(size), sender_(std::move(sender)) {
  bytes_.reserve(size);
  ask();
}

void IncomingParcel::add(const Chunk& chunk) {
  if (chunk.bytes.size() != std::min(chunk_size, size_ - bytes_.size())) throw Error("a chunk has the wrong size");
  bytes_.insert(bytes_.end(), chunk.bytes.begin(), chunk.bytes.end());
  ask();
}

void IncomingParcel::ask() {
  for (; asked_ < std::min(size_, bytes_.size() + window); asked_ += chunk_size) sender_.send(Want{asked_});
}

}  // namespace troupe::actors
