#include "troupe/data/detail/image_transform.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "troupe/core/detail/hash.hpp"

namespace troupe::detail {
namespace {

/// What is taken of the upright picture.
struct Framing {
  Scaling across;
  Scaling down;
};

/// Rounds halves to even, as Python does.
int nearest(double number) { return static_cast<int>(std::lrint(number)); }

/// torchvision's Resize and CenterCrop, with their roundings.
Framing centre(const ImageTransform& transform, int width, int height) {
  auto scaled_width = static_cast<std::int64_t>(static_cast<double>(transform.width) / transform.crop_ratio);
  auto scaled_height = static_cast<std::int64_t>(static_cast<double>(transform.height) / transform.crop_ratio);
  if (width * scaled_height > height * scaled_width) {
    scaled_width = scaled_height * width / height;
  } else {
    scaled_height = scaled_width * height / width;
  }
  const auto middle = [](int length, std::int64_t scaled, std::int64_t kept) {
    return Scaling{0, length, scaled, std::llrint(static_cast<double>(scaled - kept) / 2), static_cast<int>(kept)};
  };
  return {middle(width, scaled_width, transform.width), middle(height, scaled_height, transform.height)};
}

/// Distributed as torchvision's RandomResizedCrop: the area is uniform, and so is the logarithm of the aspect ratio.
Box random_box(int width, int height, double min_area, std::uint64_t key) {
  constexpr double widest = 4.0 / 3;
  std::uint64_t draws = 0;
  const auto uniform = [&](double from, double to) {
    return from + ((to - from) * unit_interval(derive(key, draws++)));
  };
  const auto offset = [&](int room) { return static_cast<int>(derive(key, draws++) % (room + 1)); };
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = uniform(min_area, 1) * width * height;
    const double aspect = std::pow(widest, uniform(-1, 1));
    const int across = nearest(std::sqrt(area * aspect));
    const int down = nearest(std::sqrt(area / aspect));
    if (across < 1 || across > width || down < 1 || down > height) continue;
    return {offset(width - across), offset(height - down), across, down};
  }
  const int across = std::min(width, nearest(height * widest));
  const int down = std::min(height, nearest(width * widest));
  return {(width - across) / 2, (height - down) / 2, across, down};
}

Framing frame(const ImageTransform& transform, int width, int height, std::optional<std::uint64_t> key) {
  Framing framing = centre(transform, width, height);
  if (!key) return framing;
  if (transform.min_area < 1) {
    const Box box = random_box(width, height, transform.min_area, derive(*key, "crop"));
    framing = {{box.left, box.width, transform.width, 0, framing.across.kept},
               {box.top, box.height, transform.height, 0, framing.down.kept}};
  }
  framing.across.mirrored = transform.flip && (derive(*key, "flip") & 1) != 0;
  return framing;
}

/// Writes one channel of the upright picture.
template <class Value>
std::byte* write_plane(Pixels pixels, bool transposed, std::byte* to, const Value& value) {
  const std::ptrdiff_t step = transposed ? pixels.stride : Pixels::bytes;
  const std::ptrdiff_t row_step = transposed ? Pixels::bytes : pixels.stride;
  if (transposed) std::swap(pixels.width, pixels.height);
  for (int y = 0; y < pixels.height; ++y) {
    const std::uint8_t* pixel = pixels.first + (y * row_step);
#pragma GCC unroll 4
    for (int x = 0; x < pixels.width; ++x) {
      const float number = value(pixel + (x * step));
      std::memcpy(to, &number, sizeof number);
      to += sizeof number;
    }
  }
  return to;
}

void normalise(const ImageTransform& transform, Pixels pixels, bool transposed, std::byte* to) {
  for (std::size_t channel = 0; channel < transform.mean.size(); ++channel) {
    const auto mean = static_cast<float>(transform.mean[channel]);
    const auto deviation = static_cast<float>(transform.deviation[channel]);
    std::array<float, 256> values;
    for (int level = 0; level < 256; ++level) values[level] = ((static_cast<float>(level) / 255) - mean) / deviation;
    const auto colour = [&, channel](const std::uint8_t* pixel) { return values[pixel[channel]]; };
    const auto luma = [&](const std::uint8_t* pixel) {  // Of ITU-R BT.601.
      return values[((299 * pixel[0]) + (587 * pixel[1]) + (114 * pixel[2]) + 500) / 1000];
    };
    to = transform.mean.size() == 1 ? write_plane(pixels, transposed, to, luma)
                                    : write_plane(pixels, transposed, to, colour);
  }
}

}  // namespace

ImageTransform ImageTransform::of(const data::ImageOptions& options) {
  return {options.size,       options.size,          options.mean,     options.deviation,
          options.crop_ratio, options.interpolation, options.min_area, options.flip};
}

std::optional<ImageTransform::Fault> ImageTransform::fault() const {
  const auto all_within = [](const std::vector<double>& values, double least, double most) {
    return std::ranges::all_of(values, [&](double value) { return value >= least && value <= most; });
  };
  if (std::min(height, width) < 1 || std::max(height, width) > 8192) return Fault{"size", "a number from 1 to 8192"};
  if ((mean.size() != 1 && mean.size() != 3) || !all_within(mean, 0, 1)) {
    return Fault{"mean", "one or three numbers from 0 to 1, the range of a pixel"};
  }
  if (deviation.size() != mean.size() || !all_within(deviation, 1e-3, 1)) {
    return Fault{"deviation", "a number from 0.001 to 1 for each mean"};
  }
  if (!(crop_ratio >= 0.1 && crop_ratio <= 1)) return Fault{"crop_ratio", "a number from 0.1 to 1"};
  if (!(min_area > 0 && min_area <= 1)) return Fault{"min_area", "more than 0 and at most 1"};
  return std::nullopt;
}

void ImageTransform::apply(std::string_view file, std::optional<std::uint64_t> key, std::span<std::byte> input) const {
  thread_local struct {
    Taps across, down;
    Canvas decoded, halfway, resized;
  } scratch;
  const Codec& codec = codec_of(file);
  const auto [stored_width, stored_height, orientation] = codec.header(file);
  const bool transposed = orientation.transposed;
  Framing framing =
      transposed ? frame(*this, stored_height, stored_width, key) : frame(*this, stored_width, stored_height, key);

  // The picture is resized as it is stored, and only the small result is turned.
  if (transposed) std::swap(framing.across, framing.down);
  auto& [across, down, decoded, halfway, resized] = scratch;
  across.plan(framing.across, filter_of(interpolation), stored_width, orientation.backwards);
  down.plan(framing.down, filter_of(interpolation), stored_height, orientation.upside_down);
  const Pixels part = codec.decode(file, {across.begin(), down.begin(), across.length(), down.length()}, decoded);
  const Pixels result = transposed ? across.resize_rows(down.resize_columns(part, halfway), resized)
                                   : down.resize_columns(across.resize_rows(part, halfway), resized);
  normalise(*this, result, transposed, input.data());
}

}  // namespace troupe::detail
