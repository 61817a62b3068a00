// BMP has no library of its own, and the small ones that read it on the side refuse forms that paint programs save.
// The format: 14 bytes, a header that begins with its size, perhaps masks or a palette, and rows from the bottom up.

#include <algorithm>
#include <array>
#include <bit>

#include "troupe/core/error.hpp"
#include "troupe/data/detail/images/picture.hpp"

namespace troupe::detail {
namespace {

class BmpDecoder {
 public:
  explicit BmpDecoder(std::string_view file)
      : file_(file), start_(number(10, 4)), palette_(14 + std::size_t{number(14, 4)}) {
    const std::int64_t width = static_cast<std::int32_t>(number(18, 4));
    const std::int64_t height = static_cast<std::int32_t>(number(22, 4));  // Negative for rows from the top down.
    bits_ = number(28, 2);
    const std::uint32_t compression = number(30, 4);
    runs_ = (compression == 1 && bits_ == 8) || (compression == 2 && bits_ == 4);
    const bool masked = compression == 3 && (bits_ == 16 || bits_ == 32);
    const bool plain = compression == 0 && bits_ <= 32 && (std::has_single_bit(bits_) || bits_ == 24);
    if (palette_ < 54 || !(runs_ || masked || plain)) throw InputError("is damaged, or a rare form of BMP");
    limit_pixels(width, std::abs(height));
    if (bits_ == 16) masks_ = {0x7C00, 0x3E0, 0x1F, 0};
    if (masked) masks_ = {number(54, 4), number(58, 4), number(62, 4), palette_ >= 70 ? number(66, 4) : 0};
    header = {.width = static_cast<int>(width),
              .height = static_cast<int>(std::abs(height)),
              .transparent = runs_ || (bits_ != 24 && bits_ > 8 && masks_[3] != 0)};
    bottom_up_ = height > 0;
    stride_ = ((width * bits_) + 31) / 32 * 4;
    if (!runs_) number(start_ + (stride_ * (header.height - 1)) + ((width * bits_ - 1) / 8), 1);
  }

  void draw(Pixels all) const {
    if (bottom_up_) all = {all.row(all.height - 1), -all.stride, all.width, all.height};
    if (runs_) return draw_runs(all);
    bool visible = false;
    for (int y = 0; y < all.height; ++y) {
      for (int x = 0; x < all.width; ++x) {
        paint(all.at(x, y), value(start_ + (y * stride_), x));
        visible |= all.at(x, y)[3] != 0;
      }
    }
    // Most programs that write a fourth byte leave it 0, and mean nothing by it.
    for (int y = 0; !visible && y < all.height; ++y) {
      for (int x = 0; x < all.width; ++x) all.at(x, y)[3] = 255;
    }
  }

  PictureHeader header;

 private:
  std::uint32_t number(std::size_t offset, std::size_t size) const {
    if (offset + size > file_.size()) throw InputError("is cut off: its BMP data does not end");
    std::uint32_t sum = 0;
    for (std::size_t i = size; i > 0; --i) sum = (sum << 8) | static_cast<unsigned char>(file_[offset + i - 1]);
    return sum;
  }

  std::uint32_t value(std::size_t row, std::size_t x) const {
    if (bits_ >= 8) return number(row + (x * bits_ / 8), bits_ / 8);
    return (number(row + (x * bits_ / 8), 1) >> (8 - bits_ - (x * bits_ % 8))) & ((1U << bits_) - 1);
  }

  void paint(std::uint8_t* pixel, std::uint32_t stored) const {
    if (bits_ <= 8) stored = number(palette_ + (std::size_t{4} * stored), 3) | masks_[3];
    for (const std::uint64_t mask : masks_) *pixel++ = mask == 0 ? 0 : (((stored & mask) * 255) + (mask / 2)) / mask;
  }

  /// Pairs of a count and a value. A count of 0 escapes: to the next row, the end, a jump, or values as they are.
  void draw_runs(Pixels all) const {
    std::size_t at = start_;
    for (std::int64_t x = 0, y = 0; y < all.height;) {
      const std::size_t count = number(at, 1);
      const std::size_t code = number(at + 1, 1);
      const auto put = [&](std::uint32_t index) {
        if (x < all.width) paint(all.at(x++, y), index);
      };
      at += 2;
      if (count > 0) {
        for (std::size_t i = 0; i < count; ++i) put(value(at - 1, i % (8 / bits_)));
      } else if (code < 2) {
        x = 0;
        y = code == 0 ? y + 1 : all.height;
      } else if (code == 2) {
        x += number(at, 1);
        y += number(at + 1, 1);
        at += 2;
      } else {
        for (std::size_t i = 0; i < code; ++i) put(value(at, i));
        at += ((code * bits_) + 15) / 16 * 2;
      }
    }
  }

  std::string_view file_;
  std::size_t start_;
  std::size_t palette_;
  std::uint32_t bits_ = 0;
  std::size_t stride_ = 0;
  bool runs_ = false;
  bool bottom_up_ = true;
  std::array<std::uint32_t, 4> masks_{0xFF0000, 0xFF00, 0xFF, 0xFF000000};
};

PictureHeader bmp_header(std::string_view file) { return BmpDecoder(file).header; }

Pixels decode_bmp(std::string_view file, Box box, Canvas& canvas) {
  const BmpDecoder decoder(file);
  const Pixels all = canvas.clear_pixels(decoder.header.width, decoder.header.height);
  decoder.draw(all);
  return all.part(box);
}

}  // namespace

const Codec bmp_codec{.header = bmp_header, .decode = decode_bmp};

}  // namespace troupe::detail
