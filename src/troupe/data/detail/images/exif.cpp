#include <array>

#include "troupe/data/detail/images/picture.hpp"

namespace troupe::detail {

// The format: the byte order, 42, and the offset of a directory. That is a count and as many entries of 12 bytes: a
// tag, a type, a count, and a value that fits into 4 bytes.
Orientation exif_orientation(std::string_view exif) {
  constexpr std::size_t orientation_tag = 0x0112;
  constexpr std::size_t long_type = 4;
  constexpr std::array<Orientation, 9> orientations = {{{},
                                                        {},
                                                        {.backwards = true},
                                                        {.backwards = true, .upside_down = true},
                                                        {.upside_down = true},
                                                        {.transposed = true},
                                                        {.upside_down = true, .transposed = true},
                                                        {.backwards = true, .upside_down = true, .transposed = true},
                                                        {.backwards = true, .transposed = true}}};
  const bool big_endian = exif.starts_with("MM");
  const auto number = [&](std::size_t offset, std::size_t size) {
    std::size_t value = 0;
    if (offset + size > exif.size()) return value;
    for (std::size_t i = 0; i < size; ++i) {
      value = (value << 8) | static_cast<unsigned char>(exif[offset + (big_endian ? i : size - 1 - i)]);
    }
    return value;
  };
  if (!(big_endian || exif.starts_with("II")) || number(2, 2) != 42) return {};
  const std::size_t directory = number(4, 4);
  for (std::size_t entry = directory + 2, left = number(directory, 2); left > 0; entry += 12, --left) {
    if (number(entry, 2) != orientation_tag) continue;
    const std::size_t value = number(entry + 8, number(entry + 2, 2) == long_type ? 4 : 2);
    return value < orientations.size() ? orientations[value] : Orientation{};
  }
  return {};
}

}  // namespace troupe::detail
