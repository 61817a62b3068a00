#pragma once

// What the kernels for the CPU (main.cpp) and for CUDA (kernels.cu) share.

#include <cmath>
#include <troupe/ops/custom.hpp>

#ifdef __CUDACC__
#define ON_BOTH __host__ __device__
#else
#define ON_BOTH
#endif

ON_BOTH inline float snake_of(float x, float alpha) { return x + (sinf(alpha * x) * sinf(alpha * x) / alpha); }

struct Box {
  float left, top, right, bottom;

  ON_BOTH float area() const { return fmaxf(right - left, 0) * fmaxf(bottom - top, 0); }

  /// Whether the intersection of the two is more than this share of their union.
  ON_BOTH bool overlaps(const Box& other, float share) const {
    const float both =
        Box{fmaxf(left, other.left), fmaxf(top, other.top), fminf(right, other.right), fminf(bottom, other.bottom)}
            .area();
    return both > share * (area() + other.area() - both);
  }
};

void snake_on_cuda(const troupe::KernelCall& call);
void suppress_on_cuda(const troupe::KernelCall& call, float overlap);
