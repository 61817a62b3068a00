#include "troupe/ops/detail/bodies/warp.hpp"

#include "troupe/ops/creation.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/vision.hpp"
#include "troupe/ops/shaping.hpp"
#include "troupe/ops/vision.hpp"

namespace troupe {
namespace detail {
namespace {

Shape warped_size(std::string_view op, const Tensor& images, const WarpOptions& options) {
  expect(images.rank() == 4, op, "images[batch, channels, height, width]", {images});
  if (!options.size) return {images.size(2), images.size(3)};
  Shape size = resolve_sizes(op, "size", *options.size, 2, 0);
  expect(std::max(size[0], size[1]) <= 1 << 24, op, "a size of at most 16777216 pixels a side");
  return size;
}

Tensor matrices_of(const std::vector<Tensor>& entries) { return reshape(stack(entries, 1), {entries[0].size(), 2, 3}); }

/// Zeros for a matrix that has no inverse.
Tensor inverted(const Tensor& matrices) {
  const std::vector<Tensor> m = unbind(flatten(matrices, 1), 1);
  const Tensor determinant = (m[0] * m[4]) - (m[1] * m[3]);
  const Tensor adjugate =
      matrices_of({m[4], -m[1], (m[1] * m[5]) - (m[4] * m[2]), -m[3], m[0], (m[3] * m[2]) - (m[0] * m[5])});
  return div_no_nan(adjugate, reshape(determinant, {-1, 1, 1}));
}

/// The warp as gathers, for its gradient.
Tensor warp_formula(const Tensor& pixels, const Tensor& matrices, const WarpGeometry& geometry, const Grid& grid) {
  const Index batch = grid.outer;
  const Index count = grid.middle * grid.inner;
  const std::vector<Tensor> sources =
      for_each({"warp_sources", WarpSources{geometry}, grid}, {matrices},
               {{DType::i32, {batch, 4 * count}}, {DType::f32, {batch, 2, grid.middle, grid.inner}}});
  const Tensor places = slice(sources[0], 1, 0, geometry.nearest ? count : 4 * count);
  const Tensor picks =
      where(unsqueeze(places, 1) < 0, geometry.source.outside, pick_pixels(flatten(pixels, 2), places));
  const std::vector<Tensor> around = unbind(reshape(picks, {batch, geometry.channels, -1, grid.middle, grid.inner}), 2);
  if (geometry.nearest) return around[0];

  const TensorOptions floats{pixels.device(), DType::f32};
  const std::vector<Tensor> by = unbind(reshape(matrices, {batch, 2, 3, 1, 1}), 2);
  const Tensor points =
      (by[0] * arange(grid.inner, floats)) + (by[1] * unsqueeze(arange(grid.middle, floats), 1)) + by[2];
  const std::vector<Tensor> fractions = split(with_gradient_of(sources[1], points), {1, 1}, 1);
  const auto between = [](const Tensor& a, const Tensor& b, const Tensor& share) { return a + (share * (b - a)); };
  return between(between(around[0], around[1], fractions[0]), between(around[2], around[3], fractions[0]),
                 fractions[1]);
}

}  // namespace
}  // namespace detail

Tensor warp_affine(const Tensor& images, const Tensor& matrices, const WarpOptions& options) {
  const Shape size = detail::warped_size("warp_affine", images, options);
  const Tensor pixels = detail::kernel_pixels("warp_affine", images);
  const Shape each{pixels.size(0), 2, 3};
  detail::expect(matrices.shape() == Shape{2, 3} || matrices.shape() == each, "warp_affine",
                 "images, and one matrix[2, 3] or matrices[batch, 2, 3]", {images, matrices});
  const Shape shape{pixels.size(0), pixels.size(1), size[0], size[1]};
  if (element_count(shape) == 0) return zeros(shape, {images.device(), images.dtype()});
  detail::expect(pixels.size() > 0, "warp_affine", "images that have pixels", {images});

  const Tensor given = expand(cast(matrices, DType::f32), each);
  const Tensor backwards = options.inverse ? given : detail::inverted(given);
  const detail::WarpGeometry geometry{detail::planes_of("warp_affine", pixels, options.border),
                                      static_cast<int>(shape[1]), static_cast<int>(size[0]), static_cast<int>(size[1]),
                                      options.interpolation == Interpolation::nearest};
  const detail::Grid grid{shape[0], size[0], size[1], 4 * shape[1]};
  Tensor value = for_each("warp_affine", detail::Warp{geometry}, grid, {pixels, backwards}, {pixels.dtype(), shape});
  if (geometry.source.bytes) return value;
  return cast(detail::with_gradient_of(value, detail::warp_formula(pixels, backwards, geometry, grid)), images.dtype());
}

Tensor affine(const Tensor& images, const AffineTransform& transform, const WarpOptions& options) {
  const Shape size = detail::warped_size("affine", images, options);
  const Shape batch{images.size(0)};
  const auto for_each_image = [&](const TensorOrNumber& value) {
    if (value.is_number) return full(batch, value.number, {images.device(), DType::f32});
    detail::expect(value.tensor.rank() == 0 || value.tensor.shape() == batch, "affine",
                   "images, and a number for all of them or for each", {images, value.tensor});
    return expand(cast(value.tensor, DType::f32), batch);
  };
  const Tensor angle = deg2rad(for_each_image(transform.degrees));
  const Tensor cosine = for_each_image(transform.scale) * cos(angle);
  const Tensor sine = for_each_image(transform.scale) * sin(angle);
  const Tensor slope_x = tan(deg2rad(for_each_image(transform.shear_x)));
  const Tensor slope_y = tan(deg2rad(for_each_image(transform.shear_y)));
  // The rows of [[cosine, sine], [-sine, cosine]] * [[1, 0], [-slope_y, 1]] * [[1, -slope_x], [0, 1]], and the shift.
  const auto centre = [](std::int64_t length) { return static_cast<double>(length - 1) / 2; };
  const Shape own{images.size(2), images.size(3)};
  const Shape& from = options.inverse ? size : own;
  const Shape& to = options.inverse ? own : size;
  std::vector<Tensor> entries;
  const auto add_row = [&](const Tensor& first, const Tensor& second, const Tensor& target) {
    const Tensor by_x = first - (second * slope_y);
    const Tensor by_y = second - (by_x * slope_x);
    entries.insert(entries.end(), {by_x, by_y, target - (by_x * centre(from[1])) - (by_y * centre(from[0]))});
  };
  add_row(cosine, sine, for_each_image(transform.right) + centre(to[1]));
  add_row(-sine, cosine, for_each_image(transform.down) + centre(to[0]));
  return warp_affine(images, detail::matrices_of(entries), options);
}

}  // namespace troupe
