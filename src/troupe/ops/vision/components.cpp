#include "troupe/ops/detail/bodies/components.hpp"

#include "troupe/ops/creation.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/vision.hpp"
#include "troupe/ops/reduction.hpp"
#include "troupe/ops/shaping.hpp"
#include "troupe/ops/vision.hpp"

namespace troupe {
namespace detail {
namespace {

/// The dimensions before an image's, and then these.
Shape shape_per_image(const Tensor& images, const Shape& more = {}) {
  Shape shape(images.shape().begin(), images.shape().end() - 2);
  shape.insert(shape.end(), more.begin(), more.end());
  return shape;
}

/// Numbers the roots of a forest of pixels in their order.
Components label_by_forest(const Tensor& masks, const Grid& images, bool diagonals) {
  const TensorType type{DType::i32, masks.shape()};
  const Tensor runs = for_each("link_runs", LinkRuns{images}, images, {masks}, type);
  Indexed join("join_rows", JoinRows{images, diagonals}, images);
  Indexed find("find_roots", FindRoots{images}, images);
  join.updates = find.updates = true;
  const Tensor roots = for_each(find, for_each(join, {runs}, {type}), {type, type})[1];

  const Tensor places = arange(images.middle * images.inner, {masks.device(), DType::i32});
  const Tensor within_row = cumsum(roots == reshape(places, {images.middle, images.inner}), -1);
  const Tensor of_row = slice(within_row, -1, images.inner - 1, images.inner);
  const Tensor numbers = within_row + (cumsum(of_row, -2) - of_row);
  return {reshape(gather(flatten(numbers, -2), -1, flatten(roots, -2)), masks.shape()), sum(of_row, {-2, -1})};
}

/// A `LabelTotals` for each label.
Tensor totals_of(const Tensor& labels, const Grid& images, Index count) {
  Tensor none = zeros({images.outer, count, sizeof(LabelTotals) / sizeof(std::int32_t)}, {labels.device(), DType::i32});
  if (labels.size() == 0) return none;
  constexpr Index tile = 128;
  Indexed measure = takes_whole_rows(labels.device())
                        ? Indexed("measure_labels", MeasureLabels<false>{images, count, images.middle, images.inner},
                                  {images.outer, 1, 1, images.middle * images.inner})
                        : Indexed("measure_labels", MeasureLabels<true>{images, count, 1, tile},
                                  {images.outer, images.middle, (images.inner + tile - 1) / tile, tile});
  measure.updates = true;
  return for_each(measure, {none, cast(labels, DType::i32)}, {none.type()}).front();
}

}  // namespace
}  // namespace detail

Components connected_components(const Tensor& masks, int neighbours) {
  const detail::Grid images = detail::grid_of_images("connected_components", masks);
  detail::expect(neighbours == 4 || neighbours == 8, "connected_components", "4 or 8 neighbours");
  const Shape counts = detail::shape_per_image(masks);
  const TensorOptions integers{masks.device(), DType::i32};
  if (masks.size() == 0) return {zeros(masks.shape(), integers), zeros(counts, integers)};
  const Tensor bytes = size_of(masks.dtype()) == 1 ? masks : masks != 0;
  if (!detail::takes_whole_rows(masks.device())) return detail::label_by_forest(bytes, images, neighbours == 8);
  const std::vector<Tensor> found = detail::for_each({"label_runs", detail::LabelRuns{images, neighbours == 8}, images},
                                                     {bytes}, {{DType::i32, masks.shape()}, {DType::i32, counts}});
  return {found[0], found[1]};
}

ComponentStatistics component_statistics(const Tensor& labels, std::int64_t most) {
  const detail::Grid images = detail::grid_of_images("component_statistics", labels);
  detail::expect(!is_floating(labels.dtype()) && most >= 0 && most < INT32_MAX, "component_statistics",
                 "integer labels, and a `most` from 0 to 2147483646", {labels});
  const std::int64_t count = most + 1;
  const std::vector<Tensor> found =
      detail::for_each({"describe_labels", detail::DescribeLabels{images}, {1, 1, images.outer * count}},
                       {detail::totals_of(labels, images, count)},
                       {{DType::i32, detail::shape_per_image(labels, {count})},
                        {DType::i32, detail::shape_per_image(labels, {count, 4})},
                        {DType::f32, detail::shape_per_image(labels, {count, 2})}});
  return {found[0], found[1], found[2]};
}

}  // namespace troupe
