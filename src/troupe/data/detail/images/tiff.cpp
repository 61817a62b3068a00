#include <fmt/format.h>
#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <limits>
#include <memory>
#include <span>

#include "troupe/core/error.hpp"
#include "troupe/data/detail/images/picture.hpp"

namespace troupe::detail {
namespace {

/// A type of value that has more than 8 bits.
struct TiffNumber {
  std::uint16_t format;
  std::uint16_t bits;
  float white;
  float (*read)(const std::uint8_t* bytes);

  template <class T>
  static constexpr TiffNumber of(std::uint16_t format) {
    return {format, 8 * sizeof(T), std::is_integral_v<T> ? static_cast<float>(std::numeric_limits<T>::max()) : 1,
            [](const std::uint8_t* bytes) {
              T value{};
              std::memcpy(&value, bytes, sizeof value);
              return static_cast<float>(value);
            }};
  }
};

constexpr TiffNumber tiff_numbers[] = {
    TiffNumber::of<std::uint16_t>(SAMPLEFORMAT_UINT), TiffNumber::of<std::int16_t>(SAMPLEFORMAT_INT),
    TiffNumber::of<std::uint32_t>(SAMPLEFORMAT_UINT), TiffNumber::of<std::int32_t>(SAMPLEFORMAT_INT),
    TiffNumber::of<float>(SAMPLEFORMAT_IEEEFP),       TiffNumber::of<double>(SAMPLEFORMAT_IEEEFP)};

/// Reads the first page.
class TiffDecoder {
 public:
  explicit TiffDecoder(std::string_view file) : file_(file) {
    open();
    if ((field<std::uint32_t>(TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE) != 0) {
      throw InputError("begins with a thumbnail, as camera raw files do; convert it to JPEG or PNG");
    }
    const auto width = field<std::uint32_t>(TIFFTAG_IMAGEWIDTH);
    const auto height = field<std::uint32_t>(TIFFTAG_IMAGELENGTH);
    limit_pixels(width, height);
    block_width_ = is_tiled() ? field<std::uint32_t>(TIFFTAG_TILEWIDTH) : width;
    block_height_ = is_tiled() ? field<std::uint32_t>(TIFFTAG_TILELENGTH)
                               : std::min(field<std::uint32_t>(TIFFTAG_ROWSPERSTRIP), height);
    limit_pixels(block_width_, block_height_);
    read_form();
    header = {.width = static_cast<int>(width),
              .height = static_cast<int>(height),
              .orientation = exif_orientation(file),  // EXIF is TIFF without the pixels.
              .transparent = alpha_ != EXTRASAMPLE_UNSPECIFIED,
              .deep = number_ != nullptr,
              .more_pages = TIFFLastDirectory(tiff_.get()) == 0};
    if (std::array<char, 1024> cause{}; !header.deep && TIFFRGBAImageOK(tiff_.get(), cause.data()) == 0) {
      throw InputError(fmt::format("is a rare form of TIFF: {}", cause.data()));
    }
  }
  TiffDecoder(const TiffDecoder&) = delete;
  TiffDecoder& operator=(const TiffDecoder&) = delete;

  void draw(Pixels all) {
    // Asked for in the file's own orientation, the rows come as they are stored.
    if (TIFFReadRGBAImageOriented(tiff_.get(), all.width, all.height, reinterpret_cast<std::uint32_t*>(all.first),
                                  field<std::uint16_t>(TIFFTAG_ORIENTATION), /*stop_on_error=*/1) == 0) {
      give_up();
    }
    // libtiff multiplies the opacity into all colours, except for grey that lies beside it.
    if (!header.transparent || (alpha_ == EXTRASAMPLE_UNASSALPHA && colours_ == 1 && !is_planar())) return;
    for (std::uint8_t* pixel = all.first; pixel != all.row(all.height); pixel += Pixels::bytes) {
      for (int channel = 0; channel < 3 && pixel[3] > 0; ++channel) {
        pixel[channel] = std::min(((pixel[channel] * 255) + (pixel[3] / 2)) / pixel[3], 255);
      }
    }
  }

  DeepPixels deep_pixels() {
    const std::size_t count = static_cast<std::size_t>(header.width) * header.height;
    std::vector<std::vector<float>> planes(colours_ + (header.transparent ? 1 : 0));
    for (std::vector<float>& plane : planes) plane.resize(count);
    for (std::size_t plane = 0; plane < planes.size(); plane += is_planar() ? 1 : planes.size()) {
      read_blocks(plane, std::span(planes).subspan(plane, is_planar() ? 1 : planes.size()));
    }
    DeepPixels pixels{.width = header.width, .height = header.height, .white = number_->white};
    if (header.transparent) pixels.opacity = std::move(planes.back());
    planes.resize(colours_);
    const bool inverted = field<std::uint16_t>(TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_MINISWHITE;
    for (std::vector<float>& plane : planes) {
      for (std::size_t i = 0; i < count; ++i) {
        if (alpha_ == EXTRASAMPLE_ASSOCALPHA && pixels.opacity[i] > 0) plane[i] *= pixels.white / pixels.opacity[i];
        if (inverted) plane[i] = pixels.white - plane[i];
      }
    }
    pixels.colours = std::move(planes);
    return pixels;
  }

  PictureHeader header;

 private:
  static TiffDecoder& self(void* handle) { return *static_cast<TiffDecoder*>(handle); }

  static tmsize_t read(thandle_t handle, void* to, tmsize_t wanted) {
    TiffDecoder& from = self(handle);
    const std::size_t size =
        from.file_.copy(static_cast<char*>(to), wanted, std::min<std::size_t>(from.place_, from.file_.size()));
    from.place_ += size;
    return static_cast<tmsize_t>(size);
  }

  static toff_t seek(thandle_t handle, toff_t offset, int whence) {
    TiffDecoder& in = self(handle);
    return in.place_ = offset + (whence == SEEK_CUR ? in.place_ : whence == SEEK_END ? in.file_.size() : 0);
  }

  static int note_fault(TIFF* /*tiff*/, void* handle, const char* /*module*/, const char* format, va_list values) {
    std::vsnprintf(self(handle).fault_.data(), self(handle).fault_.size(), format, values);
    return 1;
  }

  void open() {
    const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(TIFFOpenOptionsAlloc(),
                                                                                   TIFFOpenOptionsFree);
    if (!options) throw std::bad_alloc();
    TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), most_picture_bytes);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), note_fault, this);
    TIFFOpenOptionsSetWarningHandlerExtR(
        options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
    tiff_.reset(TIFFClientOpenExt(
        "image", "rm", this, read, [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; }, seek,
        [](thandle_t) { return 0; }, [](thandle_t handle) -> toff_t { return self(handle).file_.size(); }, nullptr,
        nullptr, options.get()));
    if (!tiff_) give_up();
  }

  void read_form() {
    const auto space = field<std::uint16_t>(TIFFTAG_PHOTOMETRIC);
    if (space != PHOTOMETRIC_MINISBLACK && space != PHOTOMETRIC_MINISWHITE && space != PHOTOMETRIC_RGB) return;
    colours_ = space == PHOTOMETRIC_RGB ? 3 : 1;
    std::uint16_t extras = 0;
    std::uint16_t* kinds = nullptr;
    TIFFGetFieldDefaulted(tiff_.get(), TIFFTAG_EXTRASAMPLES, &extras, &kinds);
    const std::size_t samples = field<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
    if (extras > 0 && samples > colours_) alpha_ = kinds[0];
    // A fourth band beside red, green and blue is mostly padding. More would be lost without a word.
    if (samples < colours_ || samples > colours_ + 1 || (samples == 2 && alpha_ == EXTRASAMPLE_UNSPECIFIED)) {
      throw InputError(fmt::format("is a TIFF of {} bands; convert it to grey, or to red, green and blue", samples));
    }
    for (const TiffNumber& number : tiff_numbers) {
      if (number.format == field<std::uint16_t>(TIFFTAG_SAMPLEFORMAT) &&
          number.bits == field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE)) {
        number_ = &number;
      }
    }
  }

  /// A strip is a tile that is as wide as the picture.
  void read_blocks(std::uint16_t first_plane, std::span<std::vector<float>> planes) {
    TIFF* const tiff = tiff_.get();
    const std::size_t bytes = number_->bits / 8;
    const std::size_t step = bytes * (is_planar() ? 1 : field<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL));
    const auto width = static_cast<std::size_t>(header.width);
    const auto height = static_cast<std::size_t>(header.height);
    std::vector<std::uint8_t> block(block_width_ * block_height_ * step);
    const auto size = static_cast<tmsize_t>(block.size());
    for (std::size_t top = 0; top < height; top += block_height_) {
      for (std::size_t left = 0; left < width; left += block_width_) {
        const tmsize_t got =
            is_tiled() ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, left, top, 0, first_plane), block.data(), size)
                       : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, first_plane), block.data(), size);
        if (got < 0) give_up();
        for (std::size_t y = top; y < std::min(top + block_height_, height); ++y) {
          for (std::size_t x = left; x < std::min(left + block_width_, width); ++x) {
            const std::uint8_t* const pixel = &block[(((y - top) * block_width_) + x - left) * step];
            for (std::size_t i = 0; i < planes.size(); ++i)
              planes[i][(y * width) + x] = number_->read(pixel + (i * bytes));
          }
        }
      }
    }
  }

  template <class T>
  T field(std::uint32_t tag) const {
    T value = 0;
    TIFFGetFieldDefaulted(tiff_.get(), tag, &value);
    return value;
  }

  bool is_tiled() const { return TIFFIsTiled(tiff_.get()) != 0; }
  bool is_planar() const { return field<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE; }

  [[noreturn]] void give_up() const {
    throw InputError(fmt::format("is damaged or cut off, or a rare form of TIFF: {}", fault_.data()));
  }

  std::string_view file_;
  toff_t place_ = 0;
  std::array<char, 200> fault_{};
  std::size_t block_width_ = 0;
  std::size_t block_height_ = 0;
  std::size_t colours_ = 0;  ///< 0 for a palette, inks and the like, which libtiff converts.
  std::uint16_t alpha_ = EXTRASAMPLE_UNSPECIFIED;
  const TiffNumber* number_ = nullptr;
  std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff_{nullptr, TIFFClose};
};

PictureHeader tiff_header(std::string_view file) { return TiffDecoder(file).header; }

Pixels decode_tiff(std::string_view file, Box box, Canvas& canvas) {
  TiffDecoder decoder(file);
  const Pixels all = canvas.clear_pixels(decoder.header.width, decoder.header.height);
  decoder.draw(all);
  return all.part(box);
}

DeepPixels decode_deep_tiff(std::string_view file) { return TiffDecoder(file).deep_pixels(); }

}  // namespace

const Codec tiff_codec{.header = tiff_header, .decode = decode_tiff, .decode_deep = decode_deep_tiff};

}  // namespace troupe::detail
