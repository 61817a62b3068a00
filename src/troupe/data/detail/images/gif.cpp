#include <fmt/format.h>
#include <gif_lib.h>

#include <algorithm>
#include <memory>

#include "troupe/core/error.hpp"
#include "troupe/data/detail/images/picture.hpp"

namespace troupe::detail {
namespace {

/// Reads the first frame, and nothing after it.
class GifDecoder {
 public:
  explicit GifDecoder(std::string_view file) : unread_(file) {
    int fault = 0;
    gif_.reset(DGifOpen(this, read, &fault));
    if (!gif_) give_up(fault);
    for (GifRecordType record = UNDEFINED_RECORD_TYPE; record != IMAGE_DESC_RECORD_TYPE;) {
      check(DGifGetRecordType(gif_.get(), &record));
      if (record == TERMINATE_RECORD_TYPE) give_up(D_GIF_ERR_NO_IMAG_DSCR);
      if (record == EXTENSION_RECORD_TYPE) read_extension();
    }
    check(DGifGetImageDesc(gif_.get()));
    limit_pixels(gif_->Image.Width, gif_->Image.Height);
  }
  GifDecoder(const GifDecoder&) = delete;
  GifDecoder& operator=(const GifDecoder&) = delete;

  PictureHeader header() const {
    const GifImageDesc& frame = gif_->Image;
    const int width = std::max(gif_->SWidth, frame.Left + frame.Width);
    const int height = std::max(gif_->SHeight, frame.Top + frame.Height);
    limit_pixels(width, height);
    const bool covers = frame.Width == width && frame.Height == height;
    return {.width = width, .height = height, .transparent = !covers || clear_index_ != NO_TRANSPARENT_COLOR};
  }

  void draw(Pixels all) {
    const GifImageDesc& frame = gif_->Image;
    const ColorMapObject* const palette = frame.ColorMap != nullptr ? frame.ColorMap : gif_->SColorMap;
    if (palette == nullptr) give_up(D_GIF_ERR_NO_COLOR_MAP);
    std::vector<GifPixelType> indices(frame.Width);
    const auto draw_rows = [&](int first, int step) {
      for (int y = first; y < frame.Height; y += step) {
        check(DGifGetLine(gif_.get(), indices.data(), frame.Width));
        for (std::uint8_t* pixel = all.at(frame.Left, frame.Top + y); const int index : indices) {
          const GifColorType colour = index < palette->ColorCount ? palette->Colors[index] : GifColorType{};
          const std::uint8_t opacity = index == clear_index_ ? 0 : 255;
          for (const std::uint8_t level : {colour.Red, colour.Green, colour.Blue, opacity}) *pixel++ = level;
        }
      }
    };
    draw_rows(0, frame.Interlace ? 8 : 1);
    for (int step = 8; frame.Interlace && step > 1; step /= 2) draw_rows(step / 2, step);
  }

 private:
  struct Close {
    void operator()(GifFileType* gif) const { DGifCloseFile(gif, nullptr); }
  };

  void read_extension() {
    int code = 0;
    GifByteType* block = nullptr;  // Its length, and as many bytes.
    check(DGifGetExtension(gif_.get(), &code, &block));
    GraphicsControlBlock control{};
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
        DGifExtensionToGCB(*block, block + 1, &control) == GIF_OK) {
      clear_index_ = control.TransparentColor;
    }
    while (block != nullptr) check(DGifGetExtensionNext(gif_.get(), &block));
  }

  static int read(GifFileType* gif, GifByteType* to, int wanted) {
    GifDecoder& self = *static_cast<GifDecoder*>(gif->UserData);
    const std::size_t size = self.unread_.copy(reinterpret_cast<char*>(to), wanted);
    self.unread_.remove_prefix(size);
    self.cut_off_ |= static_cast<int>(size) < wanted;
    return static_cast<int>(size);
  }

  void check(int status) const {
    if (status != GIF_OK) give_up(gif_->Error);
  }

  [[noreturn]] void give_up(int fault) const {
    if (cut_off_) throw InputError("is cut off: its GIF data does not end");
    const char* const cause = GifErrorString(fault);
    throw InputError(fmt::format("is damaged: {}", cause != nullptr ? cause : "its GIF data does not decode"));
  }

  std::string_view unread_;
  bool cut_off_ = false;
  int clear_index_ = NO_TRANSPARENT_COLOR;
  std::unique_ptr<GifFileType, Close> gif_;
};

PictureHeader gif_header(std::string_view file) { return GifDecoder(file).header(); }

Pixels decode_gif(std::string_view file, Box box, Canvas& canvas) {
  GifDecoder decoder(file);
  const PictureHeader stored = decoder.header();
  const Pixels all = canvas.clear_pixels(stored.width, stored.height);
  decoder.draw(all);
  return all.part(box);
}

}  // namespace

const Codec gif_codec{.ending = ";", .header = gif_header, .decode = decode_gif};

}  // namespace troupe::detail
