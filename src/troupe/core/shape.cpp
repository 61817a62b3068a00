#include "troupe/core/shape.hpp"

#include <fmt/ranges.h>

#include "troupe/core/error.hpp"

namespace troupe {

std::int64_t element_count(std::span<const std::int64_t> shape) {
  constexpr std::int64_t most = std::int64_t{1} << 56;  // Leaves room to count bytes.
  std::int64_t count = 1;
  for (const std::int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(count, size, &count) || count > most) {
      throw InputError(fmt::format("[{}] is not a possible shape", fmt::join(shape, ", ")));
    }
  }
  return count;
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

std::string to_string(const TensorType& type) { return std::string(name_of(type.dtype)) + to_string(type.shape); }

}  // namespace troupe
