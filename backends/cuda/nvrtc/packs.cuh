#pragma once

// What every generated kernel is built from. The files of this folder are compiled at run time, by NVRTC, which has
// none of CUDA's headers.

#define select(condition, a, b) ((condition) ? (a) : (b))

using u64 = unsigned long long;

/// As in device.cuh.
__device__ inline void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents; griddepcontrol.wait;" ::: "memory");
#endif
}

struct bf16 {
  unsigned short bits;

  __device__ operator float() const { return __uint_as_float(unsigned(bits) << 16); }
};

/// Both rounded to bf16, in one word.
__device__ inline unsigned narrow(float low, float high) {
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

// For the formulas of functions.def.
__device__ inline unsigned xor_shift(unsigned a, int by) { return a ^ (a >> by); }
__device__ inline float upper_half(float a, int carry) {
  return __uint_as_float((__float_as_uint(a) + carry) & ~0xffff);
}

/// N neighbours, which move in as few instructions as their size allows.
template <class T, int N>
struct alignas(sizeof(T) * N > 16 ? 16 : sizeof(T) * N) Pack {
  T at[N];

  __device__ T operator[](int j) const { return at[j]; }
};

/// Kept as words, from which each value is one instruction.
template <>
struct alignas(16) Pack<bf16, 8> {
  unsigned pairs[4];

  __device__ float operator[](int j) const {
    return __uint_as_float(j % 2 == 0 ? pairs[j / 2] << 16 : pairs[j / 2] & 0xffff0000);
  }
};

template <class T, int N>
__device__ Pack<T, N> gather(const T* from, u64 step) {
  T values[N];
  for (int j = 0; j < N; ++j) values[j] = from[j * step];
  Pack<T, N> pack;
  memcpy(&pack, values, sizeof pack);
  return pack;
}

template <class T, class Wide, int N>
__device__ void store(T* to, const Wide (&from)[N]) {
  Pack<T, N> pack;
  for (int j = 0; j < N; ++j) pack.at[j] = from[j];
  *(Pack<T, N>*)to = pack;
}

template <int N>
__device__ void store(bf16* to, const float (&from)[N]) {
  Pack<unsigned, (N + 1) / 2> pairs;
  for (int j = 0; j < N; j += 2) pairs.at[j / 2] = narrow(from[j], from[N > 1 ? j + 1 : j]);
  if constexpr (N == 1) {
    to->bits = pairs.at[0];
  } else {
    *(decltype(pairs)*)to = pairs;
  }
}
