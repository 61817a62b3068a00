#include "troupe/ops/creation.hpp"

#include <numeric>

#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/elementwise.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe {

Tensor full(const Shape& shape, double value, const TensorOptions& options) {
  return expand(detail::constant(value, options.dtype.value_or(options.device.default_float), options.device), shape);
}

Tensor zeros(const Shape& shape, const TensorOptions& options) { return full(shape, 0, options); }

Tensor ones(const Shape& shape, const TensorOptions& options) { return full(shape, 1, options); }

Tensor arange(std::int64_t end, const TensorOptions& options) {
  detail::expect(end >= 0 && end <= INT32_MAX, "arange", "an end from 0 to 2147483647");
  std::vector<std::int32_t> values(end);
  std::iota(values.begin(), values.end(), 0);
  return cast(Tensor(values, {end}, options.device), options.dtype.value_or(options.device.default_int));
}

}  // namespace troupe
