#pragma once

#include <array>
#include <mutex>

#include "backends/cuda/context.hpp"

namespace troupe::cuda {

/// Copies between a GPU and ordinary host memory, from any number of threads. Pinning gigabytes would take longer than
/// copying them, so each thread passes its bytes through two small pinned buffers in turn.
class BulkCopies {
 public:
  explicit BulkCopies(const Context& context) : context_(context) {}

  void write(void* to, std::span<const std::byte> from);
  void read(std::span<std::byte> to, const void* from);

 private:
  struct Buffer {
    Memory pinned;
    Owned<cudaStream_t> stream;
  };
  using Pair = std::array<Buffer, 2>;

  Pair take();
  void give_back(Pair pair);

  const Context& context_;
  std::mutex mutex_;
  std::vector<Pair> idle_;
};

}  // namespace troupe::cuda
