#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
// clang-format off: these need <cstdio>, and the second needs the first.
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "troupe/core/error.hpp"
#include "troupe/data/detail/images/picture.hpp"

namespace troupe::detail {
namespace {

/// Each scan of a progressive file may cost a pass over all pixels. Encoders write about ten.
constexpr int most_scans = 256;

class Decoder {
 public:
  Decoder() {
    info.err = jpeg_std_error(&errors_);
    info.client_data = this;
    errors_.error_exit = give_up;
    errors_.emit_message = [](j_common_ptr common, int level) {
      if (level < 0 && loses_pixels(common->err->msg_code)) give_up(common);
    };
    progress_.progress_monitor = [](j_common_ptr common) {
      if (static_cast<Decoder*>(common->client_data)->info.input_scan_number > most_scans) give_up(common);
    };
  }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() { jpeg_destroy_decompress(&info); }

  /// libjpeg leaves by a long jump, so `calls` may hold nothing that has a destructor.
  template <class Calls>
  void guard(const Calls& calls) {
    if (setjmp(escape_) != 0) throw InputError(fault());
    calls();
  }

  void read_header(std::string_view file, bool with_exif) {
    guard([&] {
      jpeg_create_decompress(&info);
      info.progress = &progress_;
      jpeg_mem_src(&info, reinterpret_cast<const unsigned char*>(file.data()), file.size());
      if (with_exif) jpeg_save_markers(&info, JPEG_APP0 + 1, 0xFFFF);
      jpeg_read_header(&info, TRUE);
    });
  }

  jpeg_decompress_struct info{};

 private:
  /// libjpeg only warns of these, and makes the pixels up.
  static bool loses_pixels(int warning) {
    return warning == JWRN_JPEG_EOF || warning == JWRN_HIT_MARKER || warning == JWRN_HUFF_BAD_CODE ||
           warning == JWRN_ARITH_BAD_CODE || warning == JWRN_MUST_RESYNC || warning == JWRN_BOGUS_PROGRESSION;
  }

  [[noreturn]] static void give_up(j_common_ptr common) {
    std::longjmp(static_cast<Decoder*>(common->client_data)->escape_, 1);
  }

  std::string fault() {
    if (info.input_scan_number > most_scans) return fmt::format("has more than the limit of {} scans", most_scans);
    if (errors_.msg_code == JWRN_JPEG_EOF) return "is cut off: its JPEG data does not end";
    std::array<char, JMSG_LENGTH_MAX> text{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info), text.data());
    return fmt::format("is damaged, or a rare form of JPEG: {}", text.data());
  }

  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf escape_{};
};

PictureHeader header(std::string_view file) {
  Decoder decoder;
  decoder.read_header(file, true);
  const jpeg_decompress_struct& info = decoder.info;
  limit_pixels(info.image_width, info.image_height);
  if (info.data_precision != 8) {
    throw InputError(fmt::format("is a JPEG of {} bits a sample; convert it to 8 bits or to PNG", info.data_precision));
  }
  PictureHeader result{static_cast<int>(info.image_width), static_cast<int>(info.image_height)};
  for (const auto* marker = info.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view content(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (content.size() < 6 || !content.starts_with("Exif")) continue;
    result.orientation = exif_orientation(content.substr(6));
    break;
  }
  return result;
}

/// Files hold each ink inverted, as Photoshop began to write them.
void inks_to_light(Pixels pixels) {
  for (int y = 0; y < pixels.height; ++y) {
    for (int x = 0; x < pixels.width; ++x) {
      std::uint8_t* const pixel = pixels.row(y) + (x * Pixels::bytes);
      for (int channel = 0; channel < 3; ++channel) pixel[channel] = ((pixel[channel] * pixel[3]) + 127) / 255;
    }
  }
}

/// Only the box is transformed and coloured, and what lies below it is not even read.
Pixels decode(std::string_view file, Box box, Canvas& canvas) {
  // Colours are interpolated between neighbours, so they come out otherwise at the edge of what is decoded.
  constexpr int margin = 4;
  Decoder decoder;
  decoder.read_header(file, false);
  jpeg_decompress_struct& info = decoder.info;
  const bool inks = info.num_components == 4;
  info.out_color_space = inks ? JCS_CMYK : JCS_EXT_RGBA;
  JDIMENSION left = std::max(box.left - margin, 0);
  JDIMENSION width = std::min<JDIMENSION>(box.left + box.width + margin, info.image_width) - left;
  decoder.guard([&] {
    jpeg_start_decompress(&info);
    jpeg_crop_scanline(&info, &left, &width);
    jpeg_skip_scanlines(&info, box.top);
  });
  const Pixels rows = canvas.pixels(static_cast<int>(width), box.height);
  decoder.guard([&] {
    for (int y = 0; y < rows.height; ++y) {
      JSAMPROW row = rows.row(y);
      jpeg_read_scanlines(&info, &row, 1);
    }
    if (info.output_scanline == info.output_height) jpeg_finish_decompress(&info);
  });
  const Pixels pixels = rows.part({box.left - static_cast<int>(left), 0, box.width, box.height});
  if (inks) inks_to_light(pixels);
  return pixels;
}

}  // namespace

const Codec jpeg_codec{.ending = "\xFF\xD9", .header = header, .decode = decode};

}  // namespace troupe::detail
