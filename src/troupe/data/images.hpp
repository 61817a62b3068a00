#pragma once

#include <filesystem>
#include <optional>
#include <variant>
#include <vector>

#include "troupe/data/dataset.hpp"

namespace troupe::data {

enum class Interpolation : std::uint8_t { bilinear, bicubic };

struct ImageOptions {
  std::filesystem::path path;  ///< A folder with a folder of images for each class.

  /// What to evaluate on: nothing, a fraction of `path` to hold out, or another such folder.
  std::variant<std::monostate, double, std::filesystem::path> valid;

  std::int64_t size = 224;  ///< An input's height and width.

  /// Values in [0, 1] become (value - mean) / deviation. Three of each stand for red, green and blue, and one for grey.
  std::vector<double> mean = {0.485, 0.456, 0.406};
  std::vector<double> deviation = {0.229, 0.224, 0.225};

  /// Evaluation scales the shorter side to size / crop_ratio, and takes the centre.
  double crop_ratio = 0.875;
  Interpolation interpolation = Interpolation::bilinear;

  double min_area = 0.35;  ///< Training takes a random part of at least this much of the area; 1 for the centre.
  bool flip = true;        ///< Whether training mirrors half of the images.

  /// Whether to decode every image beforehand, and not only look at its two ends. By default small folders are.
  std::optional<bool> verify;
};

/// JPEG and PNG files in a folder a class. An input is f32[channels, size, size], and a target is an i32 scalar: the
/// place of the class's name in byte order.
Splits images(const ImageOptions& options);

}  // namespace troupe::data
