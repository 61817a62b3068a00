// A place's word is the hash of a counter: the number of its line, plus a start that each update draws for each place
// within a line. Over rows of several lines, that counter is the sum of one number for the row and one for the column.

#include "troupe/optim/detail/rounding.hpp"

#include "troupe/core/detail/hash.hpp"
#include "troupe/core/error.hpp"
#include "troupe/ops/creation.hpp"
#include "troupe/ops/detail/elementwise.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::detail {
namespace {

/// Every row reads the columns' numbers, which must therefore stay in the first-level cache.
constexpr std::int64_t most_lines_in_a_row = 32;

Tensor hash_of_sum(const TensorOrNumber& a, const TensorOrNumber& b) {
  return apply_function(Function::hash_of_sum, {a, b});
}

}  // namespace

RoundingWords::RoundingWords(std::uint64_t seed, const Tensor& update, const Tensor& first_line) {
  const std::uint64_t key = derive(seed, "rounding");
  std::vector<std::int32_t> keys(line);
  for (std::size_t i = 0; i < keys.size(); ++i) keys[i] = static_cast<std::int32_t>(derive(key, i));
  const Device device = update.device();
  const Tensor starts = hash_of_sum(hash_of_sum(update, static_cast<std::int32_t>(key)), Tensor(keys, {line}, device));
  // With a line to spare no stretch reads all of it, so fusion treats a stretch of any size alike.
  const Tensor lines = arange(most_lines_in_a_row + 1, {device, DType::i32});
  first_row_ = flatten(unsqueeze(lines, 1) + starts + first_line);
}

Tensor RoundingWords::at(std::int64_t offset, const Shape& shape) const {
  ensure(offset % line == 0, "a tensor that is rounded begins a line");
  const std::int64_t size = element_count(shape);
  const std::int64_t lines = (size + line - 1) / line;
  std::int64_t in_a_row = most_lines_in_a_row;
  while (lines % in_a_row != 0) --in_a_row;

  std::vector<std::int32_t> rows;
  for (std::int64_t first = 0; first < lines; first += in_a_row) {
    rows.push_back(static_cast<std::int32_t>((offset / line) + first));
  }
  const Tensor words =
      hash_of_sum(Tensor(rows, {std::ssize(rows), 1}, first_row_.device()), slice(first_row_, 0, 0, in_a_row * line));
  return reshape(slice(flatten(words), 0, 0, size), shape);
}

Tensor round_stochastically(const Tensor& values, const Tensor& words, int number) {
  // Steps of a congruential generator, with a multiplier of Steele and Vigna (2021), cost far less than more hashes.
  std::uint32_t multiplier = 1;
  for (int i = 0; i < number; ++i) multiplier *= 0x915f77f5;
  const Tensor chance = (cast(words * static_cast<std::int32_t>(multiplier), DType::f32) * 0x1p-32) + 0.5;
  return cast(apply_function(Function::round_by_chance, {values, chance}), DType::bf16);
}

}  // namespace troupe::detail
