#include "troupe/data/detail/images/transform.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "troupe/core/detail/edition.hpp"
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
  const auto middle = [&](int length, std::int64_t scaled, std::int64_t kept) {
    const std::int64_t spare = scaled - kept;
    return Scaling{0, length, scaled,
                   transform.crops_as_transformers ? spare / 2 : std::llrint(static_cast<double>(spare) / 2),
                   static_cast<int>(kept)};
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
    const auto grey = [&](const std::uint8_t* pixel) { return values[luma_of(pixel)]; };
    to = transform.mean.size() == 1 ? write_plane(pixels, transposed, to, grey)
                                    : write_plane(pixels, transposed, to, colour);
  }
}

/// In floats throughout, so that no two values of the file fall together.
void write_deep(const ImageTransform& transform, DeepPixels pixels, const Taps& across, const Taps& down,
                bool transposed, std::byte* to) {
  flatten_deep(pixels, transform.range.value_or(ValueRange{0, pixels.white}), transform.mean.size() == 1);
  const std::ptrdiff_t corner = (std::ptrdiff_t{down.begin()} * pixels.width) + across.begin();
  const auto stored_width = static_cast<int>(transposed ? transform.height : transform.width);
  std::vector<float> resized;
  for (std::size_t channel = 0; channel < transform.mean.size(); ++channel) {
    if (channel < pixels.colours.size()) {
      resized = across.resize_and_transpose(&pixels.colours[channel][corner], pixels.width, down.length());
      resized = down.resize_and_transpose(resized.data(), down.length(), stored_width);
    }
    for (std::int64_t y = 0; y < transform.height; ++y) {
      for (std::int64_t x = 0; x < transform.width; ++x, to += sizeof(float)) {
        const float value = resized[transposed ? (x * stored_width) + y : (y * stored_width) + x];
        const auto number = static_cast<float>((value - transform.mean[channel]) / transform.deviation[channel]);
        std::memcpy(to, &number, sizeof number);
      }
    }
  }
}

}  // namespace

ImageTransform ImageTransform::of(const data::ImageOptions& options) {
  return {.height = options.size,
          .width = options.size,
          .mean = options.mean,
          .deviation = options.deviation,
          .crop_ratio = options.crop_ratio,
          .interpolation = options.interpolation,
          .min_area = options.min_area,
          .flip = options.flip.value_or(is_first_edition()),
          .first_edition = is_first_edition(),
          .crops_as_transformers = options.crops_as_transformers};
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
  if (range && !(range->low < range->high)) return Fault{"range", "a number and a higher one"};
  return std::nullopt;
}

void ImageTransform::apply(std::string_view file, std::optional<std::uint64_t> key, std::span<std::byte> input) const {
  thread_local struct {
    Taps across, down;
    Canvas decoded, halfway, resized;
  } scratch;
  const Codec& codec = codec_of(file);
  const PictureHeader stored = codec.header(file);
  const bool transposed = stored.orientation.transposed;
  Framing framing =
      transposed ? frame(*this, stored.height, stored.width, key) : frame(*this, stored.width, stored.height, key);

  // The picture is resized as it is stored, and only the small result is turned.
  if (transposed) std::swap(framing.across, framing.down);
  auto& [across, down, decoded, halfway, resized] = scratch;
  across.plan(framing.across, filter_of(interpolation), stored.width, stored.orientation.backwards);
  down.plan(framing.down, filter_of(interpolation), stored.height, stored.orientation.upside_down);
  if (stored.deep && !first_edition) {
    return write_deep(*this, codec.decode_deep(file), across, down, transposed, input.data());
  }
  const Box box{across.begin(), down.begin(), across.length(), down.length()};
  Pixels part = codec.decode(file, stored.transparent ? Box{0, 0, stored.width, stored.height} : box, decoded);
  if (stored.transparent) {
    const int background = first_edition ? 255 : background_for(part);  // The same for every crop.
    part = part.part(box);
    lay_on(background, part);
  }
  const Pixels result = transposed ? across.resize_rows(down.resize_columns(part, halfway), resized)
                                   : down.resize_columns(across.resize_rows(part, halfway), resized);
  normalise(*this, result, transposed, input.data());
}

}  // namespace troupe::detail
