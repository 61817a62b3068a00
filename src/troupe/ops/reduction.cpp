#include "troupe/ops/reduction.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "troupe/graph/detail/node.hpp"
#include "troupe/ops/creation.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/bodies/indexing.hpp"
#include "troupe/ops/detail/custom.hpp"
#include "troupe/ops/detail/reduction.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/indexing.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe {
namespace detail {
namespace {

std::vector<int> all_dims(const Tensor& x) {
  std::vector<int> dims(x.rank());
  std::iota(dims.begin(), dims.end(), 0);
  return dims;
}

/// A tensor as [outer, reduced, inner], and the shape that its reduction has.
struct Grouped {
  Tensor lines;
  Shape result;
};

Grouped group(std::string_view op, const Tensor& x, std::vector<int> dims, bool keep_dims) {
  for (int& dim : dims) dim = resolve_dim(op, dim, x.rank());
  std::ranges::sort(dims);
  expect(std::ranges::adjacent_find(dims) == dims.end(), op, "no dimension twice");

  // The reduced dimensions gather where the last of them is.
  std::vector<int> before;
  std::vector<int> after;
  Shape result;
  Shape grouped{1, 1, 1};
  for (int d = 0; d < x.rank(); ++d) {
    const bool reduced = std::ranges::binary_search(dims, d);
    const bool inner = !dims.empty() && d > dims.back();
    if (!reduced) (inner ? after : before).push_back(d);
    if (!reduced || keep_dims) result.push_back(reduced ? 1 : x.size(d));
    grouped[reduced ? 1 : inner ? 2 : 0] *= x.size(d);
  }
  std::vector<int> order = before;
  order.insert(order.end(), dims.begin(), dims.end());
  order.insert(order.end(), after.begin(), after.end());
  return {reshape(permute(x, order), grouped), result};
}

/// Bools and bytes as i32.
Tensor countable(const Tensor& x) { return cast(x, std::max(x.dtype(), DType::i32)); }

Tensor reduce(Reduce::Kind kind, const Tensor& x, std::vector<int> dims, bool keep_dims) {
  const Reduce op(kind);
  const Tensor input = countable(x);
  const auto [lines, result] = group(op.name(), input, std::move(dims), keep_dims);
  const DType dtype = kind == Reduce::Kind::argmax ? DType::i32 : input.dtype();
  if (lines.size(1) == 0) return over_nothing(zeros(result, {x.device(), dtype}), {x});
  if (lines.size(1) == 1 && kind == Reduce::Kind::sum) return reshape(input, result);
  return reshape(apply(op, {lines}, {dtype, {lines.size(0), lines.size(2)}}), result);
}

std::int64_t count_along(std::string_view op, const Tensor& x, const std::vector<int>& dims) {
  expect(is_floating(x.dtype()), op, "a floating-point tensor", {x});
  std::int64_t count = 1;
  for (const int dim : dims) count *= x.shape()[resolve_dim(op, dim, x.rank())];
  return count;
}

Tensor scan(const Tensor& x, int dim, ScanSettings settings) {
  const Grid lines = lines_of(x, dim);
  const Grid grid{lines.outer, 1, lines.inner, lines.middle};
  const std::string name = settings.product ? "cumprod" : "cumsum";
  const Tensor wide = widened(x);
  return is_floating(x.dtype())
             ? for_each(name, Scan<float, double>{lines, settings}, grid, {wide}, wide.type())
             : for_each(name, Scan<std::uint32_t, std::uint32_t>{lines, settings}, grid, {wide}, wide.type());
}

Tensor running_sums(const Tensor& x, int dim, bool reverse) {
  return with_gradient(cast(scan(x, dim, {.reverse = reverse}), countable(x).dtype()), {x},
                       [=](const Gradient& at) { return std::vector{running_sums(at.gradient, dim, !reverse)}; });
}

Tensor extreme(std::string_view op, Tensor (*find)(const Tensor&, int), const Tensor& x, std::vector<int> dims,
               bool keep_dims) {
  const auto [lines, result] = group(op, x, std::move(dims), keep_dims);
  expect(lines.size(1) > 0, op, "dimensions that are not empty", {x});
  const auto share = [](const Gradient& at) {
    const Tensor equal = at.inputs[0] == at.value;
    return std::vector{at.gradient / cast(sum(equal, {1}, true), DType::f32) * equal};
  };
  return reshape(with_gradient(gather(lines, 1, unsqueeze(find(lines, 1), 1)), {lines}, share), result);
}

/// In f32.
Tensor variance(std::string_view op, const Tensor& x, const std::vector<int>& dims, bool keep_dims, double correction) {
  const double count = std::max(0., static_cast<double>(count_along(op, x, dims)) - correction);
  const Tensor wide = widened(x);
  return reduce(Reduce::Kind::sum_of_squares, wide - mean(wide, dims, true), dims, keep_dims) / count;
}

Tensor first_largest(std::string_view op, const Tensor& x, int dim) {
  expect(x.shape()[resolve_dim(op, dim, x.rank())] > 0, op, "a dimension that is not empty", {x});
  return reduce(Reduce::Kind::argmax, x, {dim}, false);
}

}  // namespace

std::string Reduce::name() const {
  return kind == Kind::sum ? "sum" : kind == Kind::argmax ? "argmax" : "sum_of_squares";
}

std::vector<Tensor> Reduce::gradient(const Backward& backward) const {
  const Tensor& x = backward.inputs[0];
  const Tensor spread = expand(reshape(backward.gradients[0], {x.size(0), 1, x.size(2)}), x.shape());
  return {kind == Kind::sum ? spread : spread * (2 * x)};
}

Tensor sum_of_squares(const Tensor& x, int dim) { return reduce(Reduce::Kind::sum_of_squares, x, {dim}, false); }

}  // namespace detail

Tensor sum(const Tensor& x) { return sum(x, detail::all_dims(x)); }

Tensor sum(const Tensor& x, std::vector<int> dims, bool keep_dims) {
  return detail::reduce(detail::Reduce::Kind::sum, x, std::move(dims), keep_dims);
}

Tensor mean(const Tensor& x) { return mean(x, detail::all_dims(x)); }

Tensor mean(const Tensor& x, std::vector<int> dims, bool keep_dims) {
  const std::int64_t count = detail::count_along("mean", x, dims);
  return cast(cast(sum(x, std::move(dims), keep_dims), DType::f32) / count, x.dtype());
}

Tensor prod(const Tensor& x) { return prod(x, detail::all_dims(x)); }

Tensor prod(const Tensor& x, std::vector<int> dims, bool keep_dims) {
  const auto [lines, result] = detail::group("prod", detail::countable(x), std::move(dims), keep_dims);
  if (lines.size(1) == 0) return detail::over_nothing(ones(result, {x.device(), lines.dtype()}), {x});
  const Tensor product = slice(detail::scan(lines, 1, {.product = true, .reverse = true}), 1, 0, 1);
  // The product of those before times that of those after, which unlike a quotient holds at zeros too.
  const auto of_the_others = [](const Gradient& at) {
    return std::vector{at.gradient * detail::scan(at.inputs[0], 1, {.product = true, .exclusive = true}) *
                       detail::scan(at.inputs[0], 1, {.product = true, .reverse = true, .exclusive = true})};
  };
  return reshape(with_gradient(cast(product, lines.dtype()), {lines}, of_the_others), result);
}

Tensor var(const Tensor& x) { return var(x, detail::all_dims(x)); }

Tensor var(const Tensor& x, const std::vector<int>& dims, bool keep_dims, double correction) {
  return cast(detail::variance("var", x, dims, keep_dims, correction), x.dtype());
}

Tensor stddev(const Tensor& x) { return stddev(x, detail::all_dims(x)); }

Tensor stddev(const Tensor& x, const std::vector<int>& dims, bool keep_dims, double correction) {
  const Tensor squared = detail::variance("stddev", x, dims, keep_dims, correction);
  return cast(sqrt(where(squared == 0, 0, squared)), x.dtype());  // The root's infinite slope at 0 stops there.
}

Tensor logsumexp(const Tensor& x, std::vector<int> dims, bool keep_dims) {
  const auto [lines, result] = detail::group("logsumexp", cast(x, DType::f32), std::move(dims), keep_dims);
  const DType dtype = detail::float_dtype_of(x);
  if (lines.size(1) == 0) return detail::over_nothing(full(result, -INFINITY, {x.device(), dtype}), {x});
  const Tensor largest = amax(lines, {1}, true);
  const Tensor shift = where(isinf(largest), 0, largest);
  const Tensor value = with_gradient(log(sum(exp(lines - shift), {1}, true)) + shift, {lines}, [](const Gradient& at) {
    return std::vector{at.gradient * exp(at.inputs[0] - at.value)};
  });
  return reshape(cast(value, dtype), result);
}

Tensor amax(const Tensor& x) { return amax(x, detail::all_dims(x)); }

Tensor amax(const Tensor& x, std::vector<int> dims, bool keep_dims) {
  return detail::extreme("amax", argmax, x, std::move(dims), keep_dims);
}

Tensor amin(const Tensor& x) { return amin(x, detail::all_dims(x)); }

Tensor amin(const Tensor& x, std::vector<int> dims, bool keep_dims) {
  return detail::extreme("amin", argmin, x, std::move(dims), keep_dims);
}

Tensor any(const Tensor& x) { return any(x, detail::all_dims(x)); }

Tensor any(const Tensor& x, std::vector<int> dims, bool keep_dims) {
  return sum(x != 0, std::move(dims), keep_dims) != 0;
}

Tensor all(const Tensor& x) { return all(x, detail::all_dims(x)); }

Tensor all(const Tensor& x, std::vector<int> dims, bool keep_dims) {
  return sum(x == 0, std::move(dims), keep_dims) == 0;
}

Tensor argmax(const Tensor& x, int dim) { return detail::first_largest("argmax", x, dim); }

// The smallest i32 has no negative.
Tensor argmin(const Tensor& x, int dim) {
  return detail::first_largest("argmin", is_floating(x.dtype()) ? -x : -1 - detail::countable(x), dim);
}

Tensor cumsum(const Tensor& x, int dim) {
  return detail::running_sums(x, detail::resolve_dim("cumsum", dim, x.rank()), false);
}

}  // namespace troupe
