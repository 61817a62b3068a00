#include <fmt/format.h>
#include <png.h>

#include <array>
#include <csetjmp>
#include <new>

#include "troupe/core/error.hpp"
#include "troupe/data/detail/images/picture.hpp"

namespace troupe::detail {
namespace {

class PngDecoder {
 public:
  explicit PngDecoder(std::string_view file) : unread_(file) {
    png = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, give_up, [](png_structp, png_const_charp) {});
    info = png_create_info_struct(png);
  }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png, &info, nullptr); }

  /// libpng leaves by a long jump, so `calls` may hold nothing that has a destructor.
  template <class Calls>
  void guard(const Calls& calls) {
    if (setjmp(png_jmpbuf(png)) != 0) {
      throw InputError(cut_off_ ? "is cut off: its PNG data does not end"
                                : fmt::format("is damaged: {}", fault_.data()));
    }
    calls();
  }

  PictureHeader read_header() {
    if (info == nullptr) throw std::bad_alloc();
    guard([&] {
      png_set_read_fn(png, this, read);
      png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // Ours is on the product.
      // Texts and colour profiles are not even unpacked.
      png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, reinterpret_cast<png_const_bytep>("eXIf"), 1);
      png_read_info(png, info);
    });
    PictureHeader header{static_cast<int>(png_get_image_width(png, info)),
                         static_cast<int>(png_get_image_height(png, info))};
    limit_pixels(header.width, header.height);
    header.transparent =
        (png_get_color_type(png, info) & PNG_COLOR_MASK_ALPHA) != 0 || png_get_valid(png, info, PNG_INFO_tRNS) != 0;
    header.deep = png_get_bit_depth(png, info) > 8;
    png_uint_32 size = 0;
    if (png_bytep exif = nullptr; png_get_eXIf_1(png, info, &size, &exif) != 0) {
      header.orientation = exif_orientation({reinterpret_cast<const char*>(exif), size});
    }
    return header;
  }

  /// After the forms that the rows are to have were set.
  void read_rows(std::uint8_t* first, std::size_t stride) {
    guard([&] {
      const int passes = png_set_interlace_handling(png);
      png_read_update_info(png, info);
      if (png_get_rowbytes(png, info) != stride) png_error(png, "unexpected rows");
      const std::size_t height = png_get_image_height(png, info);
      for (int pass = 0; pass < passes; ++pass) {
        for (std::size_t y = 0; y < height; ++y) png_read_row(png, first + (y * stride), nullptr);
      }
      png_read_end(png, nullptr);
    });
  }

  png_structp png = nullptr;
  png_infop info = nullptr;

 private:
  static void read(png_structp png, png_bytep to, std::size_t size) {
    PngDecoder& self = *static_cast<PngDecoder*>(png_get_io_ptr(png));
    self.cut_off_ = size > self.unread_.size();
    if (self.cut_off_) png_longjmp(png, 1);
    self.unread_.remove_prefix(self.unread_.copy(reinterpret_cast<char*>(to), size));
  }

  [[noreturn]] static void give_up(png_structp png, png_const_charp message) {
    auto& fault = static_cast<PngDecoder*>(png_get_error_ptr(png))->fault_;
    std::string_view(message).copy(fault.data(), fault.size() - 1);
    png_longjmp(png, 1);
  }

  std::string_view unread_;
  bool cut_off_ = false;
  std::array<char, 128> fault_{};
};

PictureHeader png_header(std::string_view file) { return PngDecoder(file).read_header(); }

Pixels decode_png(std::string_view file, Box box, Canvas& canvas) {
  PngDecoder decoder(file);
  const PictureHeader stored = decoder.read_header();
  png_struct* const png = decoder.png;
  const Pixels all = canvas.pixels(stored.width, stored.height);
  decoder.guard([&] {
    png_set_expand(png);
    png_set_scale_16(png);
    png_set_gray_to_rgb(png);
    png_set_filler(png, 255, PNG_FILLER_AFTER);
  });
  decoder.read_rows(all.first, all.stride);
  return all.part(box);
}

DeepPixels decode_deep_png(std::string_view file) {
  PngDecoder decoder(file);
  const PictureHeader stored = decoder.read_header();
  const std::size_t colours = (png_get_color_type(decoder.png, decoder.info) & PNG_COLOR_MASK_COLOR) != 0 ? 3 : 1;
  const std::size_t step = 2 * (colours + (stored.transparent ? 1 : 0));
  const std::size_t count = static_cast<std::size_t>(stored.width) * stored.height;
  std::vector<std::uint8_t> bytes(count * step);
  decoder.guard([&] { png_set_expand(decoder.png); });
  decoder.read_rows(bytes.data(), stored.width * step);
  const auto plane = [&](std::size_t channel) {
    std::vector<float> values(count);
    for (std::size_t i = 0, at = 2 * channel; i < count; ++i, at += step) values[i] = (bytes[at] << 8) | bytes[at + 1];
    return values;
  };
  DeepPixels pixels{.width = stored.width, .height = stored.height, .white = 65535};
  for (std::size_t channel = 0; channel < colours; ++channel) pixels.colours.push_back(plane(channel));
  if (stored.transparent) pixels.opacity = plane(colours);
  return pixels;
}

}  // namespace

const Codec png_codec{
    .ending = "IEND\xAE\x42\x60\x82", .header = png_header, .decode = decode_png, .decode_deep = decode_deep_png};

}  // namespace troupe::detail
