#pragma once

// Image files for tests. Those in rarer forms, and the values to expect of them, are Pillow's in tests/reference.

#include <png.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>
#include <vector>
// clang-format off: it needs <cstdio>.
#include <jpeglib.h>
// clang-format on

namespace troupe::test {

struct Picture {
  int width;
  int height;
  std::vector<unsigned char> rgb;

  Picture(int width, int height, const std::function<int(int x, int y, int channel)>& level)
      : width(width), height(height) {
    for (int i = 0; i < 3 * width * height; ++i) rgb.push_back(level(i / 3 % width, i / 3 / width, i % 3));
  }

  static Picture plain(int level) {
    return {8, 8, [=](int, int, int) { return level; }};
  }

  static Picture busy(int width, int height) {
    return {width, height, [](int x, int y, int channel) { return (x * x * (channel + 3)) + (y * 37) + (x * y); }};
  }

  std::string png() const {
    png_image image{.version = PNG_IMAGE_VERSION,
                    .width = png_uint_32(width),
                    .height = png_uint_32(height),
                    .format = PNG_FORMAT_RGB};
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
    std::string file(size, 0);
    png_image_write_to_memory(&image, file.data(), &size, 0, rgb.data(), 0, nullptr);
    return file.substr(0, size);
  }

  /// With colours at half the resolution.
  std::string jpeg(bool progressive = false) const {
    jpeg_error_mgr errors;
    jpeg_compress_struct info{.err = jpeg_std_error(&errors)};
    jpeg_create_compress(&info);
    unsigned char* bytes = nullptr;
    unsigned long size = 0;
    jpeg_mem_dest(&info, &bytes, &size);
    info.image_width = width;
    info.image_height = height;
    info.input_components = 3;
    info.in_color_space = JCS_RGB;
    jpeg_set_defaults(&info);
    if (progressive) jpeg_simple_progression(&info);
    jpeg_start_compress(&info, TRUE);
    for (std::ptrdiff_t y = 0; y < height; ++y) {
      auto* row = const_cast<unsigned char*>(&rgb[3 * y * width]);
      jpeg_write_scanlines(&info, &row, 1);
    }
    jpeg_finish_compress(&info);
    jpeg_destroy_compress(&info);
    std::string file(bytes, bytes + size);
    std::free(bytes);
    return file;
  }
};

}  // namespace troupe::test
