#pragma once

#include <map>

#include "troupe/graph/detail/backend.hpp"

namespace troupe::detail {

/// Tensors of a replica's common shard that lie in the host's memory, such as a replay buffer. They begin as zeros, and
/// take memory only as they are written.
class HostState {
 public:
  HostState(std::map<std::string, TensorType> types, Backend& backend, Device device);

  static std::size_t bytes_of(const std::map<std::string, TensorType>& types);

  const std::map<std::string, TensorType>& types() const { return types_; }
  bool empty() const { return types_.empty(); }
  std::span<std::byte> operator[](const std::string& name) const;

  /// Counts how often all of it has been replaced, so that its user knows when to look again.
  std::int64_t version() const { return version_; }

  void clear();

  /// All of it in the device's memory, from where shards move. On a GPU that is a copy, which lasts until `changed`.
  std::span<float> on_device();

  /// To be called after it has been written to in the host's memory,
  void changed() { copy_.reset(); }

  /// and after all of it has been replaced, there or `on_device`.
  void refresh();

 private:
  std::span<std::byte> all() const { return {block_.get(), bytes_}; }

  std::map<std::string, TensorType> types_;
  Backend& backend_;
  Device device_;
  std::size_t bytes_;
  Memory block_;
  Memory copy_;
  std::int64_t version_ = 0;
};

}  // namespace troupe::detail
