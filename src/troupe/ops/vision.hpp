#pragma once

// Ops on images[..., height, width], which mean what OpenCV's do. Images are f32, bf16 or u8, and a result has their
// dtype: u8 is rounded, and kept within 0 to 255. docs/vision.md has examples.

#include <limits>
#include <optional>

#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/indexing.hpp"
#include "troupe/ops/resampling.hpp"

namespace troupe {

// Colours are the dimension before the height.

/// 0.299 red + 0.587 green + 0.114 blue, as one channel; and that channel three times.
Tensor rgb_to_gray(const Tensor& images);
Tensor gray_to_rgb(const Tensor& images);

/// Hue, saturation and value. In floats, hue is in degrees and saturation from 0 to 1. In u8, hue is in steps of two
/// degrees and saturation from 0 to 255.
Tensor rgb_to_hsv(const Tensor& images);
Tensor hsv_to_rgb(const Tensor& images);

// A window of size n begins n / 2 pixels before its own, rounded down. `border` says what lies outside the image.

/// The sum of each window times kernel[rows, columns], which is not mirrored.
Tensor filter2d(const Tensor& images, const Tensor& kernel, const PadOptions& border = {PadMode::reflect});

/// The mean of each window.
Tensor box_blur(const Tensor& images, const Sizes& size, const PadOptions& border = {PadMode::reflect});

/// The mean of each window of odd size, weighted by a bell whose deviation is `sigma` pixels.
Tensor gaussian_blur(const Tensor& images, const Sizes& size, double sigma,
                     const PadOptions& border = {PadMode::reflect});

/// The median of each window of odd size, up to 255. The first pixel that has that value takes the gradient.
Tensor median_blur(const Tensor& images, const Sizes& size, const PadOptions& border = {PadMode::replicate});

/// The pixels of a window that count.
struct StructuringElement {
  Shape size;                        ///< Rows and columns.
  std::vector<std::uint8_t> covers;  ///< Row by row; 0 for a pixel that does not count.

  static StructuringElement rectangle(const Sizes& size);
  static StructuringElement cross(const Sizes& size);
  static StructuringElement ellipse(const Sizes& size);
};

struct MorphologyOptions {
  int iterations = 1;
  std::optional<PadOptions> border;  ///< Unless given, what lies outside does not count.
};

/// The least, or the largest, under the element, also of bools. The first pixel with that value takes the gradient.
Tensor erode(const Tensor& images, const StructuringElement& element, const MorphologyOptions& options = {});
Tensor dilate(const Tensor& images, const StructuringElement& element, const MorphologyOptions& options = {});

struct WarpOptions {
  std::optional<Sizes> size;  ///< Of the result; that of the images unless given.
  Interpolation interpolation = Interpolation::linear;
  PadOptions border;
  bool inverse = false;  ///< Whether the matrices lead from the result to the images.
};

/// Moves the pixel at (x, y) of images[batch, channels, height, width] to matrix * (x, y, 1), for one matrix[2, 3] or
/// for matrices[batch, 2, 3]. The centre of the top left pixel is (0, 0).
Tensor warp_affine(const Tensor& images, const Tensor& matrices, const WarpOptions& options = {});

/// Each is a number, or a tensor[batch]. They are applied in this order.
struct AffineTransform {
  TensorOrNumber shear_x = 0;  ///< In degrees.
  TensorOrNumber shear_y = 0;
  TensorOrNumber scale = 1;
  TensorOrNumber degrees = 0;  ///< Counter-clockwise.
  TensorOrNumber right = 0;    ///< In pixels.
  TensorOrNumber down = 0;
};

/// `warp_affine` about the centre of the images, which is taken to the centre of the result.
Tensor affine(const Tensor& images, const AffineTransform& transform, const WarpOptions& options = {});

struct Components {
  Tensor labels;  ///< i32, like the masks: 0 for the background, and from 1 in the order of their first pixels.
  Tensor count;   ///< i32[...], without the background.
};

/// The groups of pixels that are not zero and touch, through their 4 or their 8 neighbours. Masks may have any dtype.
Components connected_components(const Tensor& masks, int neighbours = 8);

/// A row for each label, from the background's 0 on. It is all zeros for a label that no pixel has.
struct ComponentStatistics {
  Tensor areas;      ///< i32[..., most + 1]
  Tensor boxes;      ///< i32[..., most + 1, 4]: left, top, width and height.
  Tensor centroids;  ///< f32[..., most + 1, 2]: x and y.
};

/// Measures the labels up to `most` in integer labels[..., height, width], and passes over the others.
ComponentStatistics component_statistics(const Tensor& labels, std::int64_t most);

struct SuppressionOptions {
  std::optional<std::int64_t> most;                             ///< Boxes to keep; all unless given.
  double min_score = -std::numeric_limits<double>::infinity();  ///< Only higher scores are kept, and never NaN.
  Tensor classes;  ///< If given, integer [..., n]: a box suppresses only those of its class.
};

struct KeptBoxes {
  Tensor indices;  ///< i32[..., most], from the best down, and then -1. Of equal scores the earlier comes first.
  Tensor count;    ///< i32[...]
};

/// Non-maximum suppression of boxes[..., n, 4], as left, top, right and bottom, with scores[..., n]. A box is dropped
/// if its intersection with a better one that is kept is more than `overlap` of their union.
KeptBoxes nms(const Tensor& boxes, const Tensor& scores, double overlap, const SuppressionOptions& options = {});

/// f32[batch, channels, channels]: the products of the channels of floating-point features[batch, channels, ...],
/// divided by the number of elements in a sample.
Tensor gram_matrix(const Tensor& features);

/// f32[batch]: the mean squared difference of two Gram matrices. `target` holds features of any spatial size, for each
/// sample or once for all.
Tensor gram_loss(const Tensor& features, const Tensor& target);

}  // namespace troupe
