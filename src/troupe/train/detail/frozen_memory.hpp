#pragma once

// Between frozen parameters and the slot `frozen`.

#include "troupe/train/detail/executor.hpp"

namespace troupe::detail {

/// A tensor of the entry's shape, as it is laid out in the flat buffers.
Tensor as_laid_out(const Layout::Entry& entry, const Tensor& tensor);
HostTensor as_laid_out(const Layout::Entry& entry, HostTensor values);

/// Moves the channels of some filters of a weight[out, channels, height, width] to the end, or back.
void rearrange(std::span<std::byte> filters, const TensorType& type, bool to_channels_last);

/// Values in f32, as the nearest of a floating-point dtype.
HostTensor rounded_to(DType dtype, HostTensor values);

class FrozenMemory {
 public:
  /// `seed` is that of the values that are drawn.
  FrozenMemory(Executor& executor, Device device, std::uint64_t seed)
      : executor_(executor), device_(device), seed_(seed) {}

  /// Makes the slot, and gives the frozen parameters their values, a tensor at a time.
  void load(const Layout& layout) const;

  /// In f32, under PyTorch's layout. One that is packed or in FP8 is read from where it came from.
  HostTensor read(const Layout::Entry& entry) const;
  void write(const Layout& layout, const NamedTensors& values) const;

 private:
  void write(const Layout::Entry& entry, HostTensor values) const;
  void round_to_fp8(const Layout& layout, const std::function<Tensor(const Layout::Entry&)>& values) const;

  /// Computes tensors at their offsets in the slot. They may read the slot `batch`, which is `source`.
  void run(const std::vector<std::pair<std::int64_t, Tensor>>& parts, void* source) const;
  std::byte* address(const Layout::Entry& entry) const;
  void compute(const Layout::Entry& entry, const Tensor& values, void* source = nullptr) const;
  void upload(const Layout::Entry& entry, DType dtype, std::span<const std::byte> bytes) const;

  Executor& executor_;
  Device device_;
  std::uint64_t seed_;
};

}  // namespace troupe::detail
