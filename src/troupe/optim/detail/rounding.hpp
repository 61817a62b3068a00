#pragma once

#include "troupe/graph/tensor.hpp"

namespace troupe::detail {

/// The random words with which one update rounds. Each follows from the seed, the number of the update and a place
/// among the trained parameters alone. They are elementwise ops on two short vectors, so the update's kernel makes them
/// itself.
class RoundingWords {
 public:
  /// Places are counted in lines of so many, which lets an i32 reach far beyond 2^32 of them.
  static constexpr std::int64_t line = 128;

  /// `update` and `first_line` are i32 scalars.
  RoundingWords(std::uint64_t seed, const Tensor& update, const Tensor& first_line);

  /// An i32 for each element of a tensor that begins `offset` places, a whole number of lines, behind the first line.
  Tensor at(std::int64_t offset, const Shape& shape) const;

 private:
  Tensor first_row_;
};

/// Each f32 as the bf16 below or above it, with the odds that make it right on average. Tensors that share their words
/// are rounded independently if each has a `number` of its own.
Tensor round_stochastically(const Tensor& values, const Tensor& words, int number);

}  // namespace troupe::detail
