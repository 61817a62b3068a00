#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/detail/file.hpp"
#include "troupe/core/device.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/crew.hpp"
#include "troupe/data/detail/digest.hpp"
#include "troupe/data/detail/image_folder.hpp"
#include "troupe/data/detail/listing.hpp"
#include "troupe/data/detail/picture.hpp"

namespace troupe::detail {
namespace {

namespace fs = std::filesystem;

/// About two seconds of one core.
constexpr std::int64_t pixels_worth_verifying = 500'000'000;

bool is_named_as_image(const fs::path& file) {
  return is_one_of(file.extension().string(),
                   {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg",
                    ".jxl",  ".pbm", ".pgm", ".png",  ".ppm",  ".svg",  ".tga", ".tif", ".tiff", ".webp"});
}

struct Finding {
  std::int64_t pixels = 0;  ///< 0 for a file that is no image.
  bool ends_well = false;
  std::string fault;
};

/// Calls `look` with the file's bytes, and notes the fault if there is one.
void examine(const ImageFile& file, MappedFile::Access access, Finding& finding,
             const std::function<void(std::string_view)>& look) {
  std::string subject;  // MappedFile names the file itself.
  try {
    const MappedFile mapped(file.path, access);
    subject = file.path + ": ";
    look(mapped.text());
  } catch (const InputError& error) {
    finding.fault = subject + error.what();
  }
}

void look_at_ends(ImageFile& file, Finding& finding) {
  constexpr std::size_t end = 4096;
  examine(file, MappedFile::Access::scattered, finding, [&](std::string_view bytes) {
    if (!is_picture(bytes) && !is_named_as_image(file.path)) return;
    const Codec& codec = codec_of(bytes);
    if (bytes.size() > most_picture_bytes) {
      throw InputError(fmt::format("is larger than the limit of {} bytes", most_picture_bytes));
    }
    const PictureHeader header = codec.header(bytes);
    finding = {.pixels = std::int64_t{header.width} * header.height, .ends_well = bytes.ends_with(codec.ending)};
    const auto all = std::as_bytes(std::span(bytes));
    const std::size_t size = std::min(end, all.size());
    file.digest = digest(digest(all.size(), all.first(size)), all.last(size));
  });
}

void decode_all(const ImageFile& file, Finding& finding) {
  examine(file, MappedFile::Access::whole, finding, [](std::string_view bytes) {
    thread_local Canvas canvas;
    const Codec& codec = codec_of(bytes);
    const PictureHeader header = codec.header(bytes);
    codec.decode(bytes, {0, 0, header.width, header.height}, canvas);
  });
}

void report_faults(std::span<const Finding> findings) {
  constexpr std::int64_t most_shown = 20;
  std::int64_t count = 0;
  std::string lines;
  for (const Finding& finding : findings) {
    if (!finding.fault.empty() && ++count <= most_shown) lines += "\n  " + finding.fault;
  }
  if (count == 1) throw InputError(lines.substr(3));
  if (count > most_shown) lines += fmt::format("\n  and {} more", count - most_shown);
  if (count > 0) throw InputError(fmt::format("{} images cannot be read; replace or remove them:{}", count, lines));
}

}  // namespace

bool holds_picture(const fs::path& file) { return is_picture(MappedFile(file, MappedFile::Access::scattered).text()); }

std::vector<ImageFile> survey_images(std::vector<ImageFile> files, std::optional<bool> verify) {
  std::vector<Finding> findings(files.size());
  Crew crew(static_cast<int>(std::min<std::int64_t>({allowed_cores(), 16, std::ssize(files)})));
  crew.for_each(std::ssize(files), [&](std::int64_t i) { look_at_ends(files[i], findings[i]); });
  std::int64_t pixels = 0;
  for (const Finding& finding : findings) pixels += finding.pixels;
  const bool all = verify.value_or(pixels <= pixels_worth_verifying);
  // A file that ends otherwise than its format does is cut off, or has something appended, as phones append a video.
  crew.for_each(std::ssize(files), [&](std::int64_t i) {
    if (findings[i].pixels > 0 && (all || !findings[i].ends_well)) decode_all(files[i], findings[i]);
  });
  report_faults(findings);
  std::vector<ImageFile> images;
  images.reserve(files.size());
  for (std::size_t i = 0; i < files.size(); ++i) {
    if (findings[i].pixels > 0) images.push_back(std::move(files[i]));
  }
  return images;
}

}  // namespace troupe::detail
