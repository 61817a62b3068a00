#include "troupe/ops/detail/arguments.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/error.hpp"
#include "troupe/ops/elementwise.hpp"

namespace troupe::detail {

void expect(bool valid, std::string_view op, std::string_view expected, const std::vector<Tensor>& got) {
  if (valid) return;
  std::string message = fmt::format("{}: expected {}", op, expected);
  for (std::size_t i = 0; i < got.size(); ++i) {
    message += i == 0 ? ", got " : i + 1 < got.size() ? ", " : " and ";
    message += got[i].defined() ? to_string(got[i].type()) : "no tensor";
  }
  throw InputError(message);
}

int resolve_dim(std::string_view op, int dim, int rank) {
  if (dim < -rank || dim >= rank) {
    throw InputError(fmt::format("{}: a tensor with {} dimensions has no dimension {}", op, rank, dim));
  }
  return dim < 0 ? dim + rank : dim;
}

Shape broadcast_shape(std::string_view op, const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  auto size = result.end() - std::ssize(shorter);
  for (const std::int64_t other : shorter) {
    if (*size != other && *size != 1 && other != 1) {
      throw InputError(
          fmt::format("{}: expected shapes that broadcast, got {} and {}", op, to_string(a), to_string(b)));
    }
    if (other != 1) *size = other;
    ++size;
  }
  return result;
}

Shape resolve_sizes(std::string_view op, std::string_view what, const Sizes& sizes, int dims, std::int64_t least) {
  Shape all = sizes.values.size() == 1 ? Shape(dims, sizes.values.front()) : sizes.values;
  if (std::ssize(all) != dims ||
      std::ranges::any_of(all, [&](std::int64_t size) { return size < least || size > INT32_MAX; })) {
    throw InputError(
        fmt::format("{}: expected {} from {} to {}, one for all {} spatial dimensions or one for each, got {}", op,
                    what, least, INT32_MAX, dims, to_string(sizes.values)));
  }
  return all;
}

Tensor widened(const Tensor& x) { return cast(x, is_floating(x.dtype()) ? DType::f32 : DType::i32); }

DType float_dtype_of(const Tensor& x) { return is_floating(x.dtype()) ? x.dtype() : x.device().default_float; }

}  // namespace troupe::detail
