#pragma once

// A parcel is a replica's whole state in one piece, as it travels: the size of the model's file in eight bytes, that
// file, and the optimizer's. Both are safetensors.

#include "actors/messages.hpp"
#include "run/state_files.hpp"
#include "troupe/train/workload.hpp"

namespace troupe::actors {

using run::pack;
Bytes pack(const ReplicaState& state);

/// Throws an Error if the parcel is malformed.
ReplicaState unpack(ByteView parcel);

/// Throws an Error if no optimizer could make a parcel of this model so large. Call it before allocating.
void check_parcel_size(std::uint64_t size, const Outline& outline);

/// The sender's answer to a Want.
Chunk chunk_of(ByteView parcel, const Want& want);

/// The receiving end. It asks for a few chunks ahead, so that the link stays busy and its queues stay short.
class IncomingParcel {
 public:
  IncomingParcel(std::uint64_t size, Address<Want> sender);

  void add(const Chunk& chunk);
  bool whole() const { return bytes_.size() == size_; }
  Bytes take() { return std::move(bytes_); }

 private:
  void ask();

  std::uint64_t size_;
  Address<Want> sender_;
  std::uint64_t asked_ = 0;
  Bytes bytes_;
};

}  // namespace troupe::actors
