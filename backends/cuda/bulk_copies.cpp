#include "backends/cuda/bulk_copies.hpp"

#include <algorithm>

namespace troupe::cuda {
namespace {

constexpr std::size_t pinned_bytes = std::size_t{2} << 20;

template <class Byte>
std::span<Byte> chunk_at(std::span<Byte> all, std::size_t number) {
  const std::size_t begin = std::min(number * pinned_bytes, all.size());
  return all.subspan(begin, std::min(pinned_bytes, all.size() - begin));
}

}  // namespace

void BulkCopies::write(void* to, std::span<const std::byte> from) {
  Pair pair = take();
  for (std::size_t i = 0; !chunk_at(from, i).empty(); ++i) {
    const auto& [pinned, stream] = pair[i % 2];
    check(cudaStreamSynchronize(stream.get()));
    std::ranges::copy(chunk_at(from, i), pinned.get());
    check(cudaMemcpyAsync(static_cast<std::byte*>(to) + (i * pinned_bytes), pinned.get(), chunk_at(from, i).size(),
                          cudaMemcpyHostToDevice, stream.get()));
  }
  for (const Buffer& buffer : pair) check(cudaStreamSynchronize(buffer.stream.get()));
  give_back(std::move(pair));
}

void BulkCopies::read(std::span<std::byte> to, const void* from) {
  Pair pair = take();
  const auto start = [&](std::size_t i) {
    if (chunk_at(to, i).empty()) return;
    check(cudaMemcpyAsync(pair[i % 2].pinned.get(), static_cast<const std::byte*>(from) + (i * pinned_bytes),
                          chunk_at(to, i).size(), cudaMemcpyDeviceToHost, pair[i % 2].stream.get()));
  };
  start(0);
  for (std::size_t i = 0; !chunk_at(to, i).empty(); ++i) {
    start(i + 1);
    check(cudaStreamSynchronize(pair[i % 2].stream.get()));
    std::copy_n(pair[i % 2].pinned.get(), chunk_at(to, i).size(), chunk_at(to, i).begin());
  }
  give_back(std::move(pair));
}

BulkCopies::Pair BulkCopies::take() {
  context_.activate();
  const std::scoped_lock lock(mutex_);
  Pair pair;
  if (!idle_.empty()) {
    pair = std::move(idle_.back());
    idle_.pop_back();
    return pair;
  }
  for (Buffer& buffer : pair) {
    void* block = nullptr;
    check(cudaHostAlloc(&block, pinned_bytes, cudaHostAllocDefault));
    buffer = {{static_cast<std::byte*>(block), cudaFreeHost},
              own(cudaStreamCreateWithFlags, cudaStreamDestroy, cudaStreamNonBlocking)};
  }
  return pair;
}

void BulkCopies::give_back(Pair pair) {
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(pair));
}

}  // namespace troupe::cuda
