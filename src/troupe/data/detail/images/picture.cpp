#include "troupe/data/detail/images/picture.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/error.hpp"

namespace troupe::detail {
namespace {

using namespace std::string_view_literals;

struct PictureFormat {
  std::string_view name;
  std::string_view beginning;    ///< A question mark stands for any byte.
  const Codec* codec = nullptr;  ///< Null if it is not read.
};

constexpr PictureFormat picture_formats[] = {{"JPEG", "\xFF\xD8\xFF", &jpeg_codec},
                                             {"PNG", "\x89PNG", &png_codec},
                                             {"WebP", "RIFF????WEBP", &webp_codec},
                                             {"BMP", "BM????\0\0\0\0"sv, &bmp_codec},
                                             {"GIF", "GIF8?a", &gif_codec},
                                             {"camera raw", "II*\0????CR\x02"sv},
                                             {"TIFF", "II*\0"sv, &tiff_codec},
                                             {"TIFF", "MM\0*"sv, &tiff_codec},
                                             {"BigTIFF", "II+\0\x08\0"sv, &tiff_codec},
                                             {"BigTIFF", "MM\0+\0\x08"sv, &tiff_codec},
                                             {"AVIF", "????ftypavi"},
                                             {"HEIC", "????ftyphe"},
                                             {"HEIC", "????ftypm?f1"},
                                             {"JPEG 2000", "\0\0\0\x0CjP  "sv},
                                             {"JPEG XL", "\0\0\0\x0CJXL "sv},
                                             {"JPEG XL", "\xFF\x0A"},
                                             {"Photoshop", "8BPS\0"sv}};

const PictureFormat* picture_format_of(std::string_view file) {
  for (const PictureFormat& format : picture_formats) {
    const auto matches = [](char pattern, char byte) { return pattern == '?' || pattern == byte; };
    if (std::ranges::equal(format.beginning, file.substr(0, format.beginning.size()), matches)) return &format;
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

Pixels Canvas::clear_pixels(int width, int height) {
  const Pixels all = pixels(width, height);
  std::fill_n(all.first, all.stride * height, 0);
  return all;
}

const Codec& codec_of(std::string_view file) {
  if (const PictureFormat* const format = picture_format_of(file)) {
    if (format->codec != nullptr) return *format->codec;
    throw InputError(fmt::format("is in the format {}; convert it to JPEG or PNG", format->name));
  }
  if (file.empty()) throw InputError("is empty");
  if (file.starts_with("version ") && file.substr(0, 64).find("git-lfs") != std::string_view::npos) {
    throw InputError("is a Git LFS pointer, not the image; run git lfs pull");
  }
  if (file.starts_with('<')) throw InputError("is a web page or other markup, not an image");
  throw InputError("is not a JPEG, PNG, WebP, BMP, GIF or TIFF image");
}

bool is_picture(std::string_view file) { return picture_format_of(file) != nullptr; }

void limit_pixels(std::int64_t width, std::int64_t height) {
  if (width < 1 || height < 1) throw InputError("is damaged: it has no pixels");
  if (width <= most_pixels / height) return;
  throw InputError(fmt::format("has {} x {} pixels, and the limit is {}; scale it down", width, height, most_pixels));
}

}  // namespace troupe::detail
