#include "troupe/ops/indexing.hpp"

#include <algorithm>

#include "troupe/ops/creation.hpp"
#include "troupe/ops/custom.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/bodies/indexing.hpp"
#include "troupe/ops/detail/bodies/sorting.hpp"
#include "troupe/ops/detail/border.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/reduction.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe {
namespace detail {
namespace {

// Picking and scattering are each other's gradients. The i32 indices are shaped like the picks, or are one list.

Tensor scatter(const Tensor& picks, const Tensor& indices, const Picking& picking, const Shape& table);

Tensor pick(const Tensor& table, const Tensor& indices, const Picking& picking, const Shape& picks) {
  const DType dtype = table.dtype();
  const auto by = [&](const auto& body) {
    return for_each("gather", body, picking.picks, {table, indices}, {dtype, picks});
  };
  const Tensor value = size_of(dtype) == 1 ? by(Gather<std::uint8_t>{picking, 0})
                       : dtype == DType::bf16
                           ? by(Gather<std::uint16_t>{picking, 0x7fc0})
                           : by(Gather<std::uint32_t>{picking, dtype == DType::f32 ? 0x7fc00000U : 0});
  return with_gradient(value, {table, indices}, [=](const Gradient& at) {
    return std::vector{scatter(at.gradient, at.inputs[1], picking, at.inputs[0].shape())};
  });
}

/// The sums are f32 or i32.
Tensor scatter(const Tensor& picks, const Tensor& indices, const Picking& picking, const Shape& table) {
  const Tensor wide = widened(picks);
  const Grid lines{picking.table.outer, 1, picking.table.inner, picking.table.middle + picking.picks.middle};
  const auto by = [&](const auto& body) {
    return for_each("scatter_add", body, lines, {wide, indices}, {wide.dtype(), table});
  };
  const Tensor value = is_floating(wide.dtype()) ? by(Scatter<float>{picking}) : by(Scatter<std::uint32_t>{picking});
  return with_gradient(value, {picks, indices}, [=](const Gradient& at) {
    return std::vector{pick(at.gradient, at.inputs[1], picking, at.inputs[0].shape())};
  });
}

/// The corner of x that is as large as `indices` along every dimension but `spared`.
Tensor corner(std::string_view op, Tensor x, const Tensor& indices, int spared) {
  bool fits = !is_floating(indices.dtype()) && indices.rank() == x.rank();
  for (int d = 0; fits && d < x.rank(); ++d) fits = d == spared || indices.size(d) <= x.size(d);
  expect(fits, op, "a tensor, and integer indices of its rank that are no larger along the other dimensions",
         {x, indices});
  for (int d = 0; d < x.rank(); ++d) {
    if (d != spared) x = slice(x, d, 0, indices.size(d));
  }
  return x;
}

/// The slices `source(0)` to `source(count - 1)`.
Tensor rearranged(const Tensor& x, int dim, Index count, const std::function<Index(Index)>& source) {
  expect(count <= INT32_MAX && x.size(dim) <= INT32_MAX, "index_select", "at most 2147483647 slices", {x});
  std::vector<std::int32_t> indices(count);
  for (Index i = 0; i < count; ++i) indices[i] = static_cast<std::int32_t>(source(i));
  return index_select(x, dim, Tensor(indices, {count}, x.device()));
}

Tensor pad_along(const Tensor& x, int dim, Index before, Index after, const PadOptions& options) {
  const Index size = x.size(dim);
  expect(size + std::min<Index>(before, 0) + std::min<Index>(after, 0) >= 0, "pad",
         "to take away no more than there is", {x});
  if (options.mode == PadMode::constant || (before <= 0 && after <= 0)) {
    const auto border = [&](Index width) {
      Shape shape = x.shape();
      shape[dim] = width;
      return full(shape, options.value, {x.device(), x.dtype()});
    };
    std::vector parts{slice(x, dim, std::max<Index>(-before, 0), size - std::max<Index>(-after, 0))};
    if (before > 0) parts.insert(parts.begin(), border(before));
    if (after > 0) parts.push_back(border(after));
    return concat(parts, dim);
  }
  if (options.mode == PadMode::circular && std::min(before, after) < 0) {  // What is taken away does not wrap around.
    const Tensor rest = pad_along(x, dim, std::min<Index>(before, 0), std::min<Index>(after, 0), options);
    return pad_along(rest, dim, std::max<Index>(before, 0), std::max<Index>(after, 0), options);
  }
  const Index widest = options.mode == PadMode::reflect     ? size - 1
                       : options.mode == PadMode::replicate ? INT32_MAX
                                                            : size;
  expect(size > 0 && std::max(before, after) <= widest, "pad",
         "a dimension that is not empty, longer than what is reflected, and as long as what is wrapped around", {x});
  return rearranged(x, dim, before + size + after,
                    [&](Index place) { return source_of(place - before, size, options.mode); });
}

/// Each element's column less its row.
Tensor diagonals(std::string_view op, const Tensor& x) {
  expect(x.rank() >= 2, op, "x[..., rows, columns]", {x});
  const TensorOptions options{x.device(), DType::i32};
  return arange(x.size(-1), options) - unsqueeze(arange(x.size(-2), options), 1);
}

Picked picked_at(const Tensor& x, int dim, const Tensor& indices, bool keep_dim) {
  const Tensor kept = unsqueeze(indices, dim);
  const Tensor values = gather(x, dim, kept);
  return keep_dim ? Picked{values, kept} : Picked{squeeze(values, dim), indices};
}

}  // namespace
}  // namespace detail

using detail::expect;
using detail::lines_of;
using detail::resolve_dim;

Tensor gather(const Tensor& x, int dim, const Tensor& indices) {
  dim = resolve_dim("gather", dim, x.rank());
  const Tensor table = detail::corner("gather", x, indices, dim);
  return detail::pick(table, cast(indices, DType::i32), {lines_of(table, dim), lines_of(indices, dim)},
                      indices.shape());
}

Tensor scatter_add(const Tensor& x, int dim, const Tensor& indices, const Tensor& source) {
  dim = resolve_dim("scatter_add", dim, x.rank());
  expect(source.dtype() == x.dtype(), "scatter_add", "a tensor and a source of its dtype", {x, source});
  const Tensor table = detail::corner("scatter_add", x, indices, dim);
  const Tensor sums = detail::scatter(detail::corner("scatter_add", source, indices, -1), cast(indices, DType::i32),
                                      {lines_of(table, dim), lines_of(indices, dim)}, table.shape());
  std::vector<std::int64_t> untouched;
  for (int d = x.rank() - 1; d >= 0; --d) untouched.insert(untouched.end(), {0, x.size(d) - table.size(d)});
  return cast(x + pad(sums, untouched), x.dtype());
}

Tensor index_select(const Tensor& x, int dim, const Tensor& indices) {
  dim = resolve_dim("index_select", dim, x.rank());
  expect(!is_floating(indices.dtype()) && indices.rank() == 1, "index_select", "integer indices[n]", {indices});
  detail::Picking picking{lines_of(x, dim), lines_of(x, dim), true};
  Shape shape = x.shape();
  shape[dim] = picking.picks.middle = indices.size();
  return detail::pick(x, cast(indices, DType::i32), picking, shape);
}

Tensor flip(const Tensor& x, const std::vector<int>& dims) {
  Tensor flipped = x;
  std::vector<bool> seen(x.rank());
  for (const int given : dims) {
    const int dim = resolve_dim("flip", given, x.rank());
    expect(!seen[dim], "flip", "no dimension twice");
    seen[dim] = true;
    flipped = detail::rearranged(flipped, dim, x.size(dim), [&](std::int64_t i) { return x.size(dim) - 1 - i; });
  }
  return flipped;
}

Tensor pad(const Tensor& x, const std::vector<std::int64_t>& widths, const PadOptions& options) {
  expect(widths.size() % 2 == 0 && std::ssize(widths) / 2 <= x.rank() &&
             std::ranges::all_of(widths, [](std::int64_t width) { return width >= INT32_MIN && width <= INT32_MAX; }),
         "pad", "two widths of 32 bits for each of the last dimensions", {x});
  Tensor padded = x;
  for (std::size_t i = 0; i < widths.size(); i += 2) {
    padded = detail::pad_along(padded, x.rank() - 1 - static_cast<int>(i / 2), widths[i], widths[i + 1], options);
  }
  return padded;
}

Tensor one_hot(const Tensor& indices, std::int64_t classes) {
  expect(!is_floating(indices.dtype()) && classes > 0, "one_hot", "integer indices and at least one class", {indices});
  return cast(unsqueeze(indices, -1) == arange(classes, {indices.device(), DType::i32}), DType::i32);
}

Tensor tril(const Tensor& x, std::int64_t diagonal) {
  return where(detail::diagonals("tril", x) <= std::clamp<std::int64_t>(diagonal, INT32_MIN, INT32_MAX), x, fill(x, 0));
}

Tensor triu(const Tensor& x, std::int64_t diagonal) {
  return where(detail::diagonals("triu", x) >= std::clamp<std::int64_t>(diagonal, INT32_MIN, INT32_MAX), x, fill(x, 0));
}

Picked max(const Tensor& x, int dim, bool keep_dim) { return detail::picked_at(x, dim, argmax(x, dim), keep_dim); }

Picked min(const Tensor& x, int dim, bool keep_dim) { return detail::picked_at(x, dim, argmin(x, dim), keep_dim); }

Tensor argsort(const Tensor& x, int dim, bool descending) {
  dim = resolve_dim("sort", dim, x.rank());
  expect(x.size(dim) <= INT32_MAX, "sort", "at most 2147483647 elements along the dimension", {x});
  const Tensor rows = detail::widened(transpose(x, dim, -1));
  const std::int64_t length = rows.size(-1);
  const detail::Grid chunks{lines_of(rows, rows.rank() - 1).outer, 1,
                            (length + detail::sort_chunk - 1) / detail::sort_chunk, 8 * detail::sort_chunk};
  TensorType halves{DType::i32, rows.shape()};  // Of the keys, with the index first.
  halves.shape.push_back(2);
  Tensor keys = for_each("sort", detail::SortRuns{length, is_floating(x.dtype()), descending}, chunks, {rows}, halves);
  for (std::int64_t run = detail::sort_chunk; run < length; run *= 2) {
    keys = for_each("merge", detail::MergeRuns{length, run}, chunks, {keys}, halves);
  }
  return transpose(unbind(keys, -1).front(), dim, -1);
}

Picked sort(const Tensor& x, int dim, bool descending) {
  const Tensor indices = argsort(x, dim, descending);
  return {gather(x, dim, indices), indices};
}

Picked topk(const Tensor& x, std::int64_t k, int dim, bool largest) {
  expect(k >= 0 && k <= x.size(resolve_dim("topk", dim, x.rank())), "topk",
         "a dimension with at least k = " + std::to_string(k) + " elements, and k not negative", {x});
  const Tensor indices = slice(argsort(x, dim, largest), dim, 0, k);
  return {gather(x, dim, indices), indices};
}

}  // namespace troupe
