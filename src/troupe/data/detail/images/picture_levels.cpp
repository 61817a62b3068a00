#include "troupe/data/detail/images/picture_levels.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace troupe::detail {
namespace {

/// Of a picture whose colours are scaled already.
float deep_background_for(const DeepPixels& picture) {
  const auto level = [](float value) {
    return static_cast<std::uint8_t>(std::lrint(std::clamp(value, 0.F, 1.F) * 255));
  };
  Canvas canvas;
  const Pixels coarse = canvas.pixels(picture.width, picture.height);
  for (std::size_t i = 0; i < picture.opacity.size(); ++i) {
    std::uint8_t* const pixel = coarse.first + (i * Pixels::bytes);
    for (std::size_t channel = 0; channel < 3; ++channel) {
      pixel[channel] = level(picture.colours[channel % picture.colours.size()][i]);
    }
    pixel[3] = level(picture.opacity[i]);
  }
  return static_cast<float>(background_for(coarse)) / 255;
}

}  // namespace

int background_for(Pixels picture) {
  // Where the opacity steps, the picture shows only if its colour there differs from the background.
  std::array<std::int64_t, 256> outline{};
  const auto add = [&](const std::uint8_t* one, const std::uint8_t* other) {
    if (one[3] != other[3]) outline[luma_of(one[3] > other[3] ? one : other)] += std::abs(one[3] - other[3]);
  };
  for (int y = 0; y < picture.height; ++y) {
    for (int x = 0; x < picture.width; ++x) {
      if (x > 0) add(picture.at(x, y), picture.at(x - 1, y));
      if (y > 0) add(picture.at(x, y), picture.at(x, y - 1));
    }
  }
  const auto hidden_by = [&](int level) {
    constexpr int faint = 16;
    return std::reduce(outline.begin() + std::max(level - faint + 1, 0),
                       outline.begin() + std::min(level + faint, 256));
  };
  // Grey comes before black, on which a white drawing would be the negative of a black one, and look like another.
  constexpr std::array candidates{255, 128, 0, 192, 64};
  const std::int64_t least = hidden_by(std::ranges::min(candidates, {}, hidden_by));
  const std::int64_t bearable = (2 * least) + (std::reduce(outline.begin(), outline.end()) / 100);
  return *std::ranges::find_if(candidates, [&](int level) { return hidden_by(level) <= bearable; });
}

void lay_on(int background, Pixels pixels) {
  for (int y = 0; y < pixels.height; ++y) {
    for (int x = 0; x < pixels.width; ++x) {
      std::uint8_t* const pixel = pixels.at(x, y);
      if (pixel[3] == 255) continue;
      const int behind = (background * (255 - pixel[3])) + 127;
      for (int channel = 0; channel < 3; ++channel) pixel[channel] = ((pixel[channel] * pixel[3]) + behind) / 255;
    }
  }
}

ValueRange range_of(const DeepPixels& picture) {
  ValueRange range;
  for (const std::vector<float>& plane : picture.colours) {
    for (std::size_t i = 0; i < plane.size(); ++i) {
      if (!std::isfinite(plane[i]) || (!picture.opacity.empty() && picture.opacity[i] == 0)) continue;
      range = {std::min<double>(range.low, plane[i]), std::max<double>(range.high, plane[i])};
    }
  }
  return range;
}

void flatten_deep(DeepPixels& picture, ValueRange range, bool to_grey) {
  const double scale = 1 / (range.high - range.low);
  for (std::vector<float>& plane : picture.colours) {
    for (float& value : plane) value = std::isfinite(value) ? static_cast<float>((value - range.low) * scale) : 0;
  }
  if (!picture.opacity.empty()) {
    for (float& opacity : picture.opacity) opacity = opacity > 0 ? std::min(opacity / picture.white, 1.F) : 0;
    const float background = deep_background_for(picture);
    for (std::vector<float>& plane : picture.colours) {
      for (std::size_t i = 0; i < plane.size(); ++i) plane[i] = std::lerp(background, plane[i], picture.opacity[i]);
    }
  }
  if (!to_grey || picture.colours.size() == 1) return;
  std::vector<std::vector<float>>& planes = picture.colours;
  for (std::size_t i = 0; i < planes[0].size(); ++i) {
    planes[0][i] = (0.299F * planes[0][i]) + (0.587F * planes[1][i]) + (0.114F * planes[2][i]);
  }
  planes.resize(1);
}

}  // namespace troupe::detail
