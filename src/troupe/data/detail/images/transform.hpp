#pragma once

#include <span>

#include "troupe/data/detail/images/picture_levels.hpp"
#include "troupe/data/detail/images/resample.hpp"

namespace troupe::detail {

/// How an image file becomes an input. `data::ImageOptions` explains the members.
struct ImageTransform {
  std::int64_t height = 0;
  std::int64_t width = 0;
  std::vector<double> mean = {0};
  std::vector<double> deviation = {1};
  double crop_ratio = 1;
  data::Interpolation interpolation = data::Interpolation::bilinear;
  double min_area = 1;
  bool flip = false;
  std::optional<ValueRange> range;  ///< What becomes 0 to 1 in a deep picture. By default, black to white.
  bool first_edition = false;       ///< That lays all transparency on white, and cuts deep values to their top 8 bits.
  bool crops_as_transformers = false;

  static ImageTransform of(const data::ImageOptions& options);

  struct Fault {
    std::string_view option;
    std::string_view expected;
  };

  /// The first member that is out of range.
  std::optional<Fault> fault() const;

  TensorType input() const { return {DType::f32, {std::ssize(mean), height, width}}; }

  /// Decodes a file's bytes into `input`, which may have any alignment. With a key it is augmented.
  void apply(std::string_view file, std::optional<std::uint64_t> key, std::span<std::byte> input) const;
};

}  // namespace troupe::detail
