#include "troupe/ops/reduction.hpp"

#include <algorithm>
#include <numeric>

#include "troupe/graph/detail/node.hpp"
#include "troupe/ops/creation.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/reduction.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe {
namespace detail {
namespace {

std::vector<int> all_dims(const Tensor& x) {
  std::vector<int> dims(x.rank());
  std::iota(dims.begin(), dims.end(), 0);
  return dims;
}

Tensor reduce(Reduce::Kind kind, const Tensor& x, std::vector<int> dims, bool keep_dims) {
  const Reduce op(kind);
  for (int& dim : dims) dim = resolve_dim(op.name(), dim, x.rank());
  std::ranges::sort(dims);
  expect(std::ranges::adjacent_find(dims) == dims.end(), op.name(), "no dimension twice");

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

  const Tensor input = cast(x, std::max(x.dtype(), DType::i32));
  const DType dtype = kind == Reduce::Kind::argmax ? DType::i32 : input.dtype();
  if (grouped[1] == 0) return zeros(result, {x.device(), dtype});
  if (grouped[1] == 1 && kind == Reduce::Kind::sum) return reshape(input, result);
  return reshape(apply(op, {reshape(permute(input, order), grouped)}, {dtype, {grouped[0], grouped[2]}}), result);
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
  detail::expect(is_floating(x.dtype()), "mean", "a floating-point tensor", {x});
  std::int64_t count = 1;
  for (const int dim : dims) count *= x.shape()[detail::resolve_dim("mean", dim, x.rank())];
  return cast(cast(sum(x, std::move(dims), keep_dims), DType::f32) / count, x.dtype());
}

Tensor argmax(const Tensor& x, int dim) {
  detail::expect(x.shape()[detail::resolve_dim("argmax", dim, x.rank())] > 0, "argmax", "a dimension that is not empty",
                 {x});
  return detail::reduce(detail::Reduce::Kind::argmax, x, {dim}, false);
}

}  // namespace troupe
