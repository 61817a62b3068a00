#pragma once

#include "troupe/ops/detail/bodies/planes.hpp"

namespace troupe::detail {

/// The planes, rows and columns of x[..., height, width], a plane of which an i32 can index. Throws for another shape.
Grid grid_of_images(std::string_view op, const Tensor& x);

/// Images as the kernels take them: u8 as it is, and floats in f32. Throws for another dtype.
Tensor kernel_pixels(std::string_view op, const Tensor& images);

/// For pixels that are bytes or f32.
Planes planes_of(std::string_view op, const Tensor& pixels, const PadOptions& border);

/// A kernel's value with the gradient of a formula for the same, of which only what that gradient needs is ever run.
Tensor with_gradient_of(const Tensor& value, const Tensor& formula);

/// `gather` from f32 planes[images, channels, pixels] at i32 places[images, count]. A GPU takes its gradient with a
/// thread for each pixel, and not one for each plane.
Tensor pick_pixels(const Tensor& planes, const Tensor& places);

/// Whether a CPU's kernels for whole rows take the place of the bodies for one pixel. Without the planner's passes they
/// do not, which lets a machine without a GPU test what a GPU runs.
bool takes_whole_rows(Device device);

}  // namespace troupe::detail
