#pragma once

#include <filesystem>
#include <optional>
#include <variant>
#include <vector>

#include "troupe/data/dataset.hpp"

namespace troupe::data {

enum class Interpolation : std::uint8_t { bilinear, bicubic };

struct ImageOptions {
  std::filesystem::path path;  ///< A folder of images for each class, or parts such as train/ and val/ that have.

  /// What to evaluate on: the part of `path` that is meant for it, if any; a fraction to hold out; or another folder.
  std::variant<std::monostate, double, std::filesystem::path> valid;

  std::int64_t size = 224;  ///< An input's height and width.

  /// Values in [0, 1] become (value - mean) / deviation. Three of each stand for red, green and blue, and one for grey.
  std::vector<double> mean = {0.485, 0.456, 0.406};
  std::vector<double> deviation = {0.229, 0.224, 0.225};

  /// Evaluation scales the shorter side to size / crop_ratio, and takes the centre.
  double crop_ratio = 0.875;
  Interpolation interpolation = Interpolation::bilinear;

  double min_area = 0.35;    ///< Training takes a random part of at least this much of the area; 1 for the centre.
  std::optional<bool> flip;  ///< Whether training mirrors half of the images. A new run does so only if asked.

  /// Whether to decode every image beforehand, and not only look at its two ends. By default small folders are.
  std::optional<bool> verify;

  /// Where the centre lies between two pixels, transformers takes the first, and torchvision the even one.
  bool crops_as_transformers = false;
};

/// Image files in a folder a class. An input is f32[channels, size, size], and a target is an i32 scalar: the
/// place of the class's name in byte order.
Splits images(const ImageOptions& options);

}  // namespace troupe::data
