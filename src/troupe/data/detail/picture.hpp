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
};

struct Box {
  int left = 0;
  int top = 0;
  int width = 0;
  int height = 0;
};

/// Rows of four bytes a pixel: red, green, blue, and one without meaning.
struct Pixels {
  static constexpr std::ptrdiff_t bytes = 4;

  std::uint8_t* first = nullptr;
  std::ptrdiff_t stride = 0;
  int width = 0;
  int height = 0;

  std::uint8_t* row(std::ptrdiff_t y) const { return first + (y * stride); }
  Pixels part(Box box) const { return {row(box.top) + (box.left * bytes), stride, box.width, box.height}; }
};

/// Memory that serves one picture after another.
class Canvas {
 public:
  /// Valid until the next call. Four pixels past the end of any row may be read.
  Pixels pixels(int width, int height);

 private:
  std::vector<std::uint8_t> bytes_;
};

struct Codec {
  std::string_view beginning;  ///< The first bytes of every such file.
  std::string_view ending;     ///< The last bytes of a whole one, unless something was appended.

  /// Refuses a picture of more than `most_pixels`.
  PictureHeader (*header)(std::string_view file);

  /// A box of the stored pixels, which lies within what `header` gave. If it is all of them, all of the file is
  /// checked.
  Pixels (*decode)(std::string_view file, Box box, Canvas& canvas);
};

extern const Codec jpeg_codec;
extern const Codec png_codec;

/// By the file's content. Throws for any other than JPEG and PNG, and says what it is.
const Codec& codec_of(std::string_view file);

/// Whether the content is that of an image, also in a format that cannot be read.
bool is_picture(std::string_view file);

/// Throws if there are more than `most_pixels`.
void limit_pixels(std::int64_t width, std::int64_t height);

}  // namespace troupe::detail
