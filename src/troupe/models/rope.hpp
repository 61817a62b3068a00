#pragma once

#include <vector>

#include "troupe/graph/tensor.hpp"

namespace troupe::models {

/// Rotary positions (Su et al., 2021).
struct Rope {
  double theta = 10000;
  std::int64_t width = 0;       ///< How many elements of a head turn. Even, and 0 for none.
  std::vector<double> factors;  ///< By how much each pair turns more slowly; empty if none does.
  double gain = 1;              ///< Of the elements that turn.

  /// The angle by which a pair turns from one position to the next, before its factor.
  double frequency(std::int64_t pair) const;

  /// The cosines and the sines of the first positions, side by side: f32 [positions, width].
  Tensor table(std::int64_t positions, Device device) const;
};

/// How Llama 3.1 has stretched a model's context.
struct Llama3Scaling {
  double factor = 8;
  double context = 8192;  ///< Before it was stretched.
  double low = 1;         ///< Pairs that turn less often within it are slowed by the whole factor,
  double high = 4;        ///< and those that turn more often not at all.
};

std::vector<double> factors_of(const Llama3Scaling& scaling, const Rope& rope);

}  // namespace troupe::models
