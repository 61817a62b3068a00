#pragma once

// Image files as pixels. A fault is an InputError whose message goes on from the file's name, as in "is cut off".

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace troupe::detail {

constexpr std::int64_t most_pixels = std::int64_t{1} << 27;
constexpr std::size_t most_picture_bytes = std::size_t{1} << 30;

/// How stored pixels lie against the upright picture.
struct Orientation {
  bool backwards = false;    ///< Each stored row runs against the picture's direction.
  bool upside_down = false;  ///< So does the order of the rows.
  bool transposed = false;   ///< Stored rows are the picture's columns.

  bool operator==(const Orientation&) const = default;
};

/// From EXIF data, which begins with a TIFF header. Data that is broken or does not say means upright, as to a viewer.
Orientation exif_orientation(std::string_view exif);

struct PictureHeader {
  int width = 0;  ///< As stored.
  int height = 0;
  Orientation orientation;
  bool transparent = false;  ///< Whether pixels may be.
  bool deep = false;         ///< Whether a value has more than 8 bits.
  bool more_pages = false;   ///< Only the first is read.
};

struct Box {
  int left = 0;
  int top = 0;
  int width = 0;
  int height = 0;
};

/// Rows of four bytes a pixel: red, green, blue, and opacity, which means nothing unless the header is `transparent`.
struct Pixels {
  static constexpr std::ptrdiff_t bytes = 4;

  std::uint8_t* first = nullptr;
  std::ptrdiff_t stride = 0;
  int width = 0;
  int height = 0;

  std::uint8_t* row(std::ptrdiff_t y) const { return first + (y * stride); }
  std::uint8_t* at(std::ptrdiff_t x, std::ptrdiff_t y) const { return row(y) + (x * bytes); }
  Pixels part(Box box) const { return {at(box.left, box.top), stride, box.width, box.height}; }
};

/// A whole picture of more than 8 bits a value, as the file has them. Each plane holds one row after another.
struct DeepPixels {
  int width = 0;
  int height = 0;
  float white = 1;                          ///< The value that the format means for it.
  std::vector<std::vector<float>> colours;  ///< Grey; or red, green and blue.
  std::vector<float> opacity;               ///< From 0 to `white`; empty if all is opaque.
};

/// Memory that serves one picture after another.
class Canvas {
 public:
  /// Valid until the next call. Four pixels past the end of any row may be read.
  Pixels pixels(int width, int height);

  /// The same, wholly transparent.
  Pixels clear_pixels(int width, int height);

 private:
  std::vector<std::uint8_t> bytes_;
};

struct Codec {
  std::string_view ending;  ///< The last bytes of a whole file, unless something was appended.

  /// Refuses a picture of more than `most_pixels`.
  PictureHeader (*header)(std::string_view file);

  /// A box of the stored pixels, which lies within what `header` gave. If it is all of them, all of the file is
  /// checked.
  Pixels (*decode)(std::string_view file, Box box, Canvas& canvas);

  /// For a file whose header is `deep`.
  DeepPixels (*decode_deep)(std::string_view file) = nullptr;
};

extern const Codec bmp_codec;
extern const Codec gif_codec;
extern const Codec jpeg_codec;
extern const Codec png_codec;
extern const Codec tiff_codec;
extern const Codec webp_codec;

/// By the file's content. Throws for a format that is not read, and says what it is.
const Codec& codec_of(std::string_view file);

/// Whether the content is that of an image, also in a format that cannot be read.
bool is_picture(std::string_view file);

/// Throws if there are none, or more than `most_pixels`.
void limit_pixels(std::int64_t width, std::int64_t height);

}  // namespace troupe::detail
