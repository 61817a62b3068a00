#pragma once

// The windows of a pooling, with a thread for each pack of channels.

#include "backends/cuda/device.cuh"

namespace troupe::cuda {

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
  static constexpr int threads = 256;

  dim3 grid;
  dim3 block;

  Launch(const Shape& shape, int pack) {
    const Index packs = shape[2] * shape[3] / pack;
    grid = dim3(shape[0] * shape[1], divide_up(packs, threads));
    block = dim3(divide_up(divide_up(packs, grid.y), warp) * warp);
  }
};

template <class T, int N>
struct Maxima {
  float values[N];
  Pack<std::uint8_t, N> places;
  Pack<T, N> sources;  ///< The x that gave each.
};

/// The first greatest `map(x, j)` in the window of a pooled place, or its last NaN, for each of the N channels j.
template <int N, class T, class Map>
__device__ Maxima<T, N> find_maxima(const T* x, const Place& at, Images in, PoolWindow window, const Map& map) {
  const int top = (at.row * window.stride) - window.padding;
  const int left = (at.column * window.stride) - window.padding;
  Maxima<T, N> best{};
  bool any = false;
  for (int row = max(top, 0); row < min(top + window.size, in.height); ++row) {
#pragma unroll 3
    for (int column = max(left, 0); column < min(left + window.size, in.width); ++column, any = true) {
      const auto pack = load<N>(x + in.offset(at.image, row, column, at.channel));
#pragma unroll
      for (int j = 0; j < N; ++j) {
        const float value = map(pack[j], j);
        if (any && !(value > best.values[j]) && !isnan(value)) continue;
        best.values[j] = value;
        best.places.at[j] = ((row - top) * window.size) + column - left;
        best.sources.at[j] = pack.at[j];
      }
    }
  }
  return best;
}

/// Adds to `sums` the gradients of the windows whose maximum lay at this place of x. Gathering them means that no two
/// threads write one place.
template <class T, int N>
__device__ void gather_gradients(const T* dy, const std::uint8_t* places, const Place& at, Images out,
                                 PoolWindow window, float (&sums)[N]) {
  const int row = at.row + window.padding;
  const int column = at.column + window.padding;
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
}

}  // namespace troupe::cuda
