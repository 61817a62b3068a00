#include "backends/cuda/device.cuh"

namespace troupe::cuda {
namespace {

constexpr int threads = 256;

struct Images {
  int height;
  int width;
  int channels;

  explicit Images(const Shape& shape)
      : height(static_cast<int>(shape[1])), width(static_cast<int>(shape[2])), channels(static_cast<int>(shape[3])) {}

  __device__ Index offset(Index image, int row, int column, int channel) const {
    return (((((image * height) + row) * width) + column) * channels) + channel;
  }
};

/// Where a thread works: a block takes a part of one row of one image, which keeps the divisions few and narrow.
struct Place {
  Index image;
  int row;
  int column;
  int channel;

  __device__ Place(const Images& images, int pack) {
    const unsigned along = ((blockIdx.y * blockDim.x) + threadIdx.x) * pack;
    image = blockIdx.x / images.height;
    row = static_cast<int>(blockIdx.x % images.height);
    column = static_cast<int>(along / images.channels);
    channel = static_cast<int>(along % images.channels);
  }
};

struct Launch {
  dim3 grid;
  dim3 block;

  Launch(const Shape& shape, int pack) {
    const Index packs = shape[2] * shape[3] / pack;
    grid = dim3(shape[0] * shape[1], divide_up(packs, threads));
    block = dim3(divide_up(divide_up(packs, grid.y), warp) * warp);
  }
};

template <class T, int N>
__global__ void pool(const T* x, T* y, std::uint8_t* places, Images in, Images out, PoolWindow window) {
  const Place at(out, N);
  if (at.column >= out.width) return;
  const int top = (at.row * window.stride) - window.padding;
  const int left = (at.column * window.stride) - window.padding;
  float best[N];
  Pack<std::uint8_t, N> winners;
  bool any = false;
  for (int row = max(top, 0); row < min(top + window.size, in.height); ++row) {
#pragma unroll 3
    for (int column = max(left, 0); column < min(left + window.size, in.width); ++column, any = true) {
      const auto pack = load<N>(x + in.offset(at.image, row, column, at.channel));
#pragma unroll
      for (int j = 0; j < N; ++j) {
        if (any && pack[j] <= best[j]) continue;
        if (any && isnan(best[j]) && !isnan(pack[j])) continue;
        best[j] = pack[j];
        winners.at[j] = ((row - top) * window.size) + column - left;
      }
    }
  }
  const Index offset = out.offset(at.image, at.row, at.column, at.channel);
  store(best, y + offset);
  if (places != nullptr) *reinterpret_cast<Pack<std::uint8_t, N>*>(places + offset) = winners;
}

/// Each element of x gathers from the windows that cover it, so no two threads write one place.
template <class T, int N>
__global__ void unpool(const T* dy, const std::uint8_t* places, T* dx, Images in, Images out, PoolWindow window) {
  const Place at(in, N);
  if (at.column >= in.width) return;
  const int row = at.row + window.padding;
  const int column = at.column + window.padding;
  float sums[N]{};
  for (int i = min(row / window.stride, out.height - 1); i >= 0 && row - (i * window.stride) < window.size; --i) {
    for (int k = min(column / window.stride, out.width - 1); k >= 0 && column - (k * window.stride) < window.size;
         --k) {
      const Index offset = out.offset(at.image, i, k, at.channel);
      const auto g = load<N>(dy + offset);
      const auto winners = load<N>(places + offset);
      const int place = ((row - (i * window.stride)) * window.size) + column - (k * window.stride);
#pragma unroll
      for (int j = 0; j < N; ++j) sums[j] += winners.at[j] == place ? g[j] : 0;
    }
  }
  store(sums, dx + in.offset(at.image, at.row, at.column, at.channel));
}

template <class T, int N>
Kernel forward(const MaxPool& op, const Operands& operands, Context& context) {
  return {[=, &context](const Addresses& at) {
    const Launch shape(operands.outputs[0].shape, N);
    launch(context, pool<T, N>, shape.grid, shape.block, at.input<T>(0), at.output<T>(0), at.output<std::uint8_t>(1),
           Images(operands.inputs[0].shape), Images(operands.outputs[0].shape), op.window);
  }};
}

template <class T, int N>
Kernel backward(const MaxPoolGradient& op, const Operands& operands, Context& context) {
  return {[=, &context](const Addresses& at) {
    const Launch shape(operands.outputs[0].shape, N);
    launch(context, unpool<T, N>, shape.grid, shape.block, at.input<T>(0), at.input<std::uint8_t>(1), at.output<T>(0),
           Images(operands.outputs[0].shape), Images(operands.inputs[0].shape), op.window);
  }};
}

}  // namespace

Kernel max_pool(const MaxPool& op, const Operands& operands, Context& context) {
  return TROUPE_FOR_TYPE_AND_PACK(forward, operands.inputs[0].shape.back());
}

Kernel max_pool_gradient(const MaxPoolGradient& op, const Operands& operands, Context& context) {
  return TROUPE_FOR_TYPE_AND_PACK(backward, operands.inputs[0].shape.back());
}

}  // namespace troupe::cuda
