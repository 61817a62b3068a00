// Rounding to FP8. Hopper's tensor cores take FP8 only with the summed dimension contiguous, so a matrix that two
// products read in different ways is written both ways, from one reading.

#include <cuda_fp8.h>

#include "backends/cuda/fp8.hpp"
#include "backends/cuda/magnitude.cuh"

namespace troupe::cuda {
namespace {

constexpr int fp8_threads = 256;

/// It walks backwards, to find the end of what was just written in the L2 cache, and leave the beginning there.
__global__ void __launch_bounds__(fp8_threads) find_largest(const BFloat16* x, Index packs, unsigned* largest) {
  Magnitude magnitude;
  const Index threads = Index{gridDim.x} * fp8_threads;
#pragma unroll 4
  for (Index i = packs - 1 - thread_index(); i >= 0; i -= threads) magnitude.take(load<8>(x + (8 * i)));
  magnitude.report(largest);
}

template <Fp8 Format>
__device__ uint2 codes_of(const Pack<BFloat16, 8>& pack, float inverse_scale) {
  const auto pair = [&](int j) -> unsigned {
    return __nv_cvt_float2_to_fp8x2({pack[j] * inverse_scale, pack[j + 1] * inverse_scale}, __NV_SATFINITE,
                                    Format == Fp8::e4m3 ? __NV_E4M3 : __NV_E5M2);
  };
  return {pair(0) | pair(2) << 16, pair(4) | pair(6) << 16};
}

/// Byte `column` of each of four words.
__device__ unsigned byte_column(unsigned a, unsigned b, unsigned c, unsigned d, int column) {
  const unsigned interleave = column < 2 ? 0x5140 : 0x7362;
  return __byte_perm(__byte_perm(a, b, interleave), __byte_perm(c, d, interleave), column % 2 == 0 ? 0x5410 : 0x7632);
}

struct Codes {
  std::uint8_t* plain;
  std::uint8_t* transposed;
  Index rows;
  Index columns;
};

/// A block takes a square of 128, and each thread one of 8. The last rows go first: they are the likeliest to be in the
/// L2 cache.
class Square {
 public:
  static constexpr int side = 128;

  static Index count(const Codes& to) { return divide_up(to.rows, side) * divide_up(to.columns, side); }

  __device__ explicit Square(const Codes& to) : to_(to) {
    const auto across = static_cast<unsigned>(divide_up(to.columns, side));
    top_ = Index{(gridDim.x - 1 - blockIdx.x) / across} * side;
    left_ = Index{blockIdx.x % across} * side;
  }

  /// Calls `use(i, offset)` for each of the thread's 8 rows that the matrix has.
  template <class Use>
  __device__ void for_rows(Use use) const {
    const Index row = top_ + (Index{threadIdx.x} / 16 * 8);
    const Index column = left_ + (Index{threadIdx.x} % 16 * 8);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      if (row + i < to_.rows && column < to_.columns) use(i, ((row + i) * to_.columns) + column);
    }
  }

  /// A thread transposes its own in its registers, and shared memory makes whole lines of those.
  __device__ void store_transposed(const uint2 (&own)[8]) const {
    __shared__ uint2 lines[side][side / 8];
    const unsigned across = threadIdx.x % 16;
    const unsigned down = threadIdx.x / 16;
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      const auto word = [&](int i) { return j < 4 ? own[i].x : own[i].y; };
      lines[(8 * across) + j][down ^ across] = {byte_column(word(0), word(1), word(2), word(3), j % 4),
                                                byte_column(word(4), word(5), word(6), word(7), j % 4)};
    }
    __syncthreads();
    const Index row = top_ + (Index{8} * across);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      if (const unsigned line = down + (16 * i); left_ + line < to_.columns && row < to_.rows)
        *reinterpret_cast<uint2*>(to_.transposed + ((left_ + line) * to_.rows) + row) =
            lines[line][across ^ (line / 8)];
    }
  }

 private:
  Codes to_;
  Index top_;
  Index left_;
};

__global__ void __launch_bounds__(fp8_threads) transpose_codes(const std::uint8_t* from, Codes to) {
  const Square square(to);
  uint2 codes[8]{};
  square.for_rows([&](int i, Index offset) { codes[i] = *reinterpret_cast<const uint2*>(from + offset); });
  square.store_transposed(codes);
}

template <Fp8 Format>
__global__ void __launch_bounds__(fp8_threads)
    round_to_fp8(const BFloat16* x, const float* largest, float* scale, Codes to) {
  const Square square(to);
  Pack<BFloat16, 8> packs[8]{};
  square.for_rows([&](int i, Index offset) { packs[i] = load<8>(x + offset); });
  const float own_scale = fp8_scale(*largest, Format);
  if (thread_index() == 0) *scale = own_scale;
  uint2 codes[8];
#pragma unroll
  for (int i = 0; i < 8; ++i) codes[i] = codes_of<Format>(packs[i], 1 / own_scale);
  if (to.plain != nullptr)
    square.for_rows([&](int i, Index offset) { *reinterpret_cast<uint2*>(to.plain + offset) = codes[i]; });
  if (to.transposed != nullptr) square.store_transposed(codes);
}

}  // namespace

std::optional<Kernel> transposition_of_codes(const Elementwise& op, const Operands& operands, Context& context) {
  if (op.terms.size() != 1 || operands.inputs.size() != 1 || operands.outputs.size() != 1) return std::nullopt;
  const View& to = operands.outputs[0];
  if (to.dtype != DType::u8 || to.rank() != 2) return std::nullopt;
  const View from = operands.inputs[0].permuted(std::array{1, 0});
  const auto in_packs = [](const View& view) {
    return view.contiguous() && view.offset % 8 == 0 && view.shape[1] % 8 == 0;
  };
  if (!in_packs(from) || !in_packs(to)) return std::nullopt;
  return Kernel{[=, &context](const Addresses& at) {
    const Codes codes{nullptr, at.output<std::uint8_t>(0), from.shape[0], from.shape[1]};
    launch(context, transpose_codes, Square::count(codes), fp8_threads, at.input<std::uint8_t>(0), codes);
  }};
}

Kernel largest_magnitude(const LargestMagnitude& /*op*/, const Operands& operands, Context& context) {
  const Index packs = operands.inputs[0].size() / 8;
  const Index blocks =
      std::min(divide_up(packs, Index{4} * fp8_threads), Index{8} * context.properties().multiProcessorCount);
  return {[=, &context](const Addresses& at) {
    check(cudaMemsetAsync(at.outputs[0], 0, sizeof(float), context.stream()));
    launch(context, find_largest, blocks, fp8_threads, at.input<BFloat16>(0), packs, at.output<unsigned>(0));
  }};
}

Kernel quantize(const Quantize& op, const Operands& operands, Context& context) {
  const Index rows = operands.inputs[0].shape[0];
  const Index columns = operands.inputs[0].shape[1];
  return {[=, &context](const Addresses& at) {
    const Codes to{op.plain ? at.output<std::uint8_t>(1) : nullptr,
                   op.transposed ? at.output<std::uint8_t>(op.plain ? 2 : 1) : nullptr, rows, columns};
    launch(context, op.format == Fp8::e4m3 ? round_to_fp8<Fp8::e4m3> : round_to_fp8<Fp8::e5m2>, Square::count(to),
           fp8_threads, at.input<BFloat16>(0), at.input<float>(1), at.output<float>(0), to);
  }};
}

}  // namespace troupe::cuda
