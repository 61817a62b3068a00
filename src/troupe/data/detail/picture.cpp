#include "troupe/data/detail/picture.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/error.hpp"

namespace troupe::detail {
namespace {

using namespace std::string_view_literals;

struct Format {
  std::string_view name;
  std::string_view beginning;  ///< A question mark stands for any byte.
};

constexpr Format other_formats[] = {{"AVIF", "????ftypavi"},
                                    {"BMP", "BM????\0\0\0\0"sv},
                                    {"GIF", "GIF8?a"},
                                    {"HEIC", "????ftyphe"},
                                    {"HEIC", "????ftypm?f1"},
                                    {"JPEG 2000", "\0\0\0\x0CjP  "sv},
                                    {"JPEG XL", "\0\0\0\x0CJXL "sv},
                                    {"JPEG XL", "\xFF\x0A"},
                                    {"Photoshop", "8BPS\0"sv},
                                    {"TIFF or camera raw", "II*\0"sv},
                                    {"TIFF or camera raw", "MM\0*"sv},
                                    {"WebP", "RIFF????WEBP"}};

const Format* other_format(std::string_view file) {
  for (const Format& format : other_formats) {
    const auto matches = [](char pattern, char byte) { return pattern == '?' || pattern == byte; };
    if (std::ranges::equal(format.beginning, file.substr(0, format.beginning.size()), matches)) return &format;
  }
  return nullptr;
}

const Codec* find_codec(std::string_view file) {
  for (const Codec* const codec : {&jpeg_codec, &png_codec}) {
    if (file.starts_with(codec->beginning)) return codec;
  }
  return nullptr;
}

}  // namespace

Pixels Canvas::pixels(int width, int height) {
  constexpr std::size_t worth_keeping = std::size_t{64} << 20;
  const std::ptrdiff_t stride = width * Pixels::bytes;
  const std::size_t size = (stride * height) + (4 * Pixels::bytes);
  if (size > bytes_.size() || bytes_.size() > std::max(worth_keeping, 2 * size)) {
    bytes_ = std::vector<std::uint8_t>();
    bytes_.resize(size);
  }
  return {bytes_.data(), stride, width, height};
}

const Codec& codec_of(std::string_view file) {
  if (const Codec* const codec = find_codec(file)) return *codec;
  if (const Format* const format = other_format(file)) {
    throw InputError(fmt::format("is in the format {}; convert it to JPEG or PNG", format->name));
  }
  if (file.empty()) throw InputError("is empty");
  if (file.starts_with("version ") && file.substr(0, 64).find("git-lfs") != std::string_view::npos) {
    throw InputError("is a Git LFS pointer, not the image; run git lfs pull");
  }
  if (file.starts_with('<')) throw InputError("is a web page or other markup, not a JPEG or PNG image");
  throw InputError("is not a JPEG or PNG image");
}

bool is_picture(std::string_view file) { return find_codec(file) != nullptr || other_format(file) != nullptr; }

void limit_pixels(std::int64_t width, std::int64_t height) {
  if (width * height <= most_pixels) return;
  throw InputError(fmt::format("has {} x {} pixels, and the limit is {}; scale it down", width, height, most_pixels));
}

}  // namespace troupe::detail
