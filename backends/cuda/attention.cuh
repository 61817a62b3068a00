#pragma once

// How our own attention kernels see their operands.

#include "backends/cuda/attention.hpp"
#include "backends/cuda/device.cuh"

namespace troupe::cuda {

constexpr int most_per_lane = 256 / warp;

/// A vector of one head, spread over a warp.
struct Vector {
  float at[most_per_lane]{};

  __device__ float dot(const Vector& other) const {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < most_per_lane; ++i) sum += at[i] * other.at[i];
    return combine_all<warp>(sum, Plus());
  }

  /// this = this * keep + other * scale
  __device__ void add(float scale, const Vector& other, float keep = 1) {
#pragma unroll
    for (int i = 0; i < most_per_lane; ++i) at[i] = (at[i] * keep) + (other.at[i] * scale);
  }
};

struct HeadPlace {
  int sample, position, head;
};

template <class T>
struct Heads {
  T* first = nullptr;
  Index strides[3]{};
  int width = 0;

  Heads() = default;
  Heads(void* operand, const View& view)
      : first(static_cast<T*>(operand)),
        strides{view.strides[0], view.strides[1], view.strides[2]},
        width(static_cast<int>(view.shape[3])) {}

  __device__ T* row(HeadPlace at) const {
    return first + (at.sample * strides[0]) + (at.position * strides[1]) + (at.head * strides[2]);
  }

  __device__ Vector read(HeadPlace at) const {
    Vector vector;
#pragma unroll
    for (int i = 0; i < most_per_lane; ++i) {
      if (const int k = (i * warp) + static_cast<int>(threadIdx.x % warp); k < width)
        vector.at[i] = static_cast<float>(row(at)[k]);
    }
    return vector;
  }

  __device__ void write(HeadPlace at, const Vector& vector, float scale) const {
#pragma unroll
    for (int i = 0; i < most_per_lane; ++i) {
      if (const int k = (i * warp) + static_cast<int>(threadIdx.x % warp); k < width)
        row(at)[k] = static_cast<T>(vector.at[i] * scale);
    }
  }
};

template <class T>
struct Problem {
  AttentionSettings settings;
  int batch, queries, heads, keys, groups;
  const int* limits;
  const RandomCounters* counters;
  Heads<T> q, k, v, y, dy, dq, dk, dv;
  float* logarithms;

  /// The calling warp's place among [batch, of_heads, positions]; false if it has none.
  __device__ bool find(int of_heads, int positions, HeadPlace& at) const {
    const Index index = thread_index() / warp;
    at = {static_cast<int>(index / positions / of_heads), static_cast<int>(index % positions),
          static_cast<int>(index / positions % of_heads)};
    return at.sample < batch;
  }

  __device__ Index number(HeadPlace query) const {
    return (((Index{query.sample} * heads) + query.head) * queries) + query.position;
  }
  __device__ HeadPlace key(HeadPlace query, int position) const {
    return {query.sample, position, query.head / (heads / groups)};
  }
  __device__ Range visible(HeadPlace query) const {
    return settings.visible(query.sample, query.position, queries, keys, limits);
  }

  __device__ float score(const Vector& query, const Vector& key) const { return score(query.dot(key)); }
  __device__ float score(float dot) const {
    const float scaled = dot * settings.scale;
    return settings.cap > 0 ? settings.cap * tanhf(scaled / settings.cap) : scaled;
  }

  /// What dropout multiplies a weight by.
  __device__ float kept(HeadPlace query, int position) const {
    if (settings.dropout == 0) return 1;
    const float chance = unit_interval(RandomWords(*counters, settings.random)[(number(query) * keys) + position]);
    return chance >= settings.dropout ? 1 / (1 - settings.dropout) : 0;
  }
};

/// With the sizes and inputs that both directions have.
template <class T>
Problem<T> problem_of(const AttentionSettings& settings, const Operands& operands, const Addresses& at) {
  const auto in = [&](int i) { return Heads<T>(at.inputs[i], operands.inputs[i]); };
  const auto size = [&](int i, int d) { return static_cast<int>(operands.inputs[i].shape[d]); };
  return {.settings = settings,
          .batch = size(0, 0),
          .queries = size(0, 1),
          .heads = size(0, 2),
          .keys = size(1, 1),
          .groups = size(1, 2),
          .limits = at.input<int>(at.inputs.size() - 2),
          .counters = at.input<RandomCounters>(at.inputs.size() - 1),
          .q = in(0),
          .k = in(1),
          .v = in(2)};
}

}  // namespace troupe::cuda
