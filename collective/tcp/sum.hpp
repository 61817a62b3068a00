#pragma once

#include <array>
#include <cstring>
#include <span>

namespace troupe::collective::tcp {

inline void add_floats(std::span<float> into, std::span<const float> from) {
  // Blocks of a fixed size in a local array, which compilers vectorise without a check for overlap.
  std::array<float, 16> sums;
  std::size_t done = 0;
  for (; done + sums.size() <= into.size(); done += sums.size()) {
#pragma GCC unroll 16
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i] = into[done + i] + from[done + i];
    std::memcpy(&into[done], sums.data(), sizeof sums);
  }
  for (; done < into.size(); ++done) into[done] += from[done];
}

}  // namespace troupe::collective::tcp
