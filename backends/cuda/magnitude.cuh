#pragma once

#include "backends/cuda/device.cuh"

namespace troupe::cuda {

/// The largest magnitude among the bf16 that a thread has seen. The bits of magnitudes are in the order of their
/// values, with NaN on top, so integers do the work, and the order of the threads does not matter.
class Magnitude {
 public:
  __device__ void take(const Pack<BFloat16, 8>& pack) {
    for (const unsigned pair : reinterpret_cast<const Pack<unsigned, 4>&>(pack).at)
      pair_ = __vmaxu2(pair_, pair & 0x7fff7fff);
  }

  /// Raises the bits of a float, which began as 0, unless that is null. All of a warp must call it.
  __device__ void report(unsigned* largest) const {
    if (largest == nullptr) return;
    const unsigned bits = __reduce_max_sync(all_lanes, max(pair_ << 16, pair_ & 0xffff0000));
    // Few warps have anything new to say, and atomics on one place take their turns.
    if (threadIdx.x % warp == 0 && bits > *largest) atomicMax(largest, bits);
  }

 private:
  unsigned pair_ = 0;
};

}  // namespace troupe::cuda
