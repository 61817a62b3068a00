#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "troupe/core/detail/edition.hpp"
#include "troupe/core/detail/file.hpp"
#include "troupe/core/detail/hash.hpp"
#include "troupe/core/detail/thread_pool.hpp"
#include "troupe/core/device.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/digest.hpp"
#include "troupe/data/detail/images/folder.hpp"
#include "troupe/data/detail/images/picture.hpp"
#include "troupe/data/detail/listing.hpp"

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
  ImageFile* file = nullptr;
  bool ends_well = false;
  bool more_pages = false;
  std::string fault;
};

int surveyors_for(std::size_t files) {
  return static_cast<int>(std::min<std::int64_t>({allowed_cores(), 16, std::int64_t(files)}));
}

/// Calls `look` with the file's bytes, and notes the fault if there is one.
void examine(Finding& finding, MappedFile::Access access, const std::function<void(std::string_view)>& look) {
  const ImageFile& file = *finding.file;
  std::string subject;  // MappedFile names the file itself.
  try {
    const MappedFile mapped(file.path, access);
    subject = file.path + ": ";
    look(mapped.text());
  } catch (const InputError& error) {
    finding.fault = subject + error.what();
  }
}

void look_at_ends(Finding& finding) {
  constexpr std::size_t end = 4096;
  ImageFile& file = *finding.file;
  examine(finding, MappedFile::Access::scattered, [&](std::string_view bytes) {
    if (!is_picture(bytes) && !is_named_as_image(file.path)) return;
    const Codec& codec = codec_of(bytes);
    if (bytes.size() > most_picture_bytes) {
      throw InputError(fmt::format("is larger than the limit of {} bytes", most_picture_bytes));
    }
    const PictureHeader header = codec.header(bytes);
    file.pixels = header.width * header.height;
    file.deep = header.deep;
    finding.ends_well = bytes.ends_with(codec.ending);
    finding.more_pages = header.more_pages;
    const auto all = std::as_bytes(std::span(bytes));
    const std::size_t size = std::min(end, all.size());
    file.digest = digest(digest(all.size(), all.first(size)), all.last(size));
  });
}

/// Uncompressed pictures with the same margins have the same ends. Reading only such files whole keeps a survey quick.
void tell_apart(std::span<Finding> findings, ThreadPool& pool) {
  std::unordered_map<std::uint64_t, int> counts;
  for (const Finding& finding : findings) ++counts[finding.file->digest];
  // Data sets are often made of links, and a file that has many names is read once.
  std::map<std::pair<dev_t, ino_t>, std::vector<Finding*>> names;
  for (Finding& finding : findings) {
    struct stat status{};
    if (finding.file->pixels == 0 || counts.at(finding.file->digest) == 1) continue;
    if (::stat(finding.file->path.c_str(), &status) == 0) names[{status.st_dev, status.st_ino}].push_back(&finding);
  }
  std::vector<std::span<Finding* const>> files;
  files.reserve(names.size());
  for (const auto& [inode, same] : names) files.emplace_back(same);
  pool.for_each(std::ssize(files), [&](std::int64_t i) {
    examine(*files[i].front(), MappedFile::Access::whole, [&](std::string_view bytes) {
      const std::uint64_t whole = content_digest(std::as_bytes(std::span(bytes)));
      for (Finding* const name : files[i]) name->file->digest = whole;
    });
  });
}

/// Returns a digest of the pixels.
std::uint64_t decode_all(std::string_view bytes) {
  thread_local Canvas canvas;
  const Codec& codec = codec_of(bytes);
  const PictureHeader header = codec.header(bytes);
  const auto [backwards, upside_down, transposed] = header.orientation;
  std::uint64_t key = derive(header.width, (backwards ? 1 : 0) + (upside_down ? 2 : 0) + (transposed ? 4 : 0));
  if (header.deep) {
    const DeepPixels pixels = codec.decode_deep(bytes);
    for (const auto& plane : pixels.colours) key = content_digest(std::as_bytes(std::span(plane)), key);
    return content_digest(std::as_bytes(std::span(pixels.opacity)), key);
  }
  const Pixels pixels = codec.decode(bytes, {0, 0, header.width, header.height}, canvas);
  for (int y = 0; y < pixels.height; ++y) {
    key = content_digest(std::as_bytes(std::span(pixels.row(y), pixels.at(pixels.width, y))), key);
  }
  return key;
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

std::vector<std::string> notes_on_findings(std::span<const Finding> findings) {
  std::vector<std::string> notes;
  const auto note = [&](std::string_view what, const auto& applies) {
    if (const auto first = std::ranges::find_if(findings, applies); first != findings.end()) {
      notes.push_back(
          fmt::format("{}: {}, such as {}", what, std::ranges::count_if(findings, applies), first->file->path));
    }
  };
  note("files that are no images, and are passed over", [](const Finding& found) { return found.file->pixels == 0; });
  note("files of which only the first page is read", [](const Finding& found) { return found.more_pages; });
  return notes;
}

}  // namespace

bool holds_picture(const fs::path& file) { return is_picture(MappedFile(file, MappedFile::Access::scattered).text()); }

std::vector<ImageFile> unlabelled_images(const fs::path& path) {
  std::vector<ImageFile> images;
  std::error_code fault;
  for (const fs::path& file : fs::is_regular_file(path, fault) ? std::vector{path} : files_under(path)) {
    if (is_named_as_image(file) || holds_picture(file)) images.push_back({file});
  }
  return images;
}

std::vector<std::string> survey_images(std::initializer_list<std::vector<ImageFile>*> lists,
                                       std::optional<bool> verify) {
  std::vector<Finding> findings;
  for (std::vector<ImageFile>* const files : lists) {
    for (ImageFile& file : *files) findings.push_back({&file});
  }
  ThreadPool pool(surveyors_for(findings.size()));
  pool.for_each(std::ssize(findings), [&](std::int64_t i) { look_at_ends(findings[i]); });
  if (!is_first_edition()) tell_apart(findings, pool);
  std::int64_t pixels = 0;
  for (const Finding& finding : findings) pixels += finding.file->pixels;
  const bool all = verify.value_or(pixels <= pixels_worth_verifying);
  pool.for_each(std::ssize(findings), [&](std::int64_t i) {
    ImageFile& file = *findings[i].file;
    file.content = file.digest;
    // A file that ends otherwise than its format does is cut off, or has something appended, as phones append a video.
    if (file.pixels == 0 || (!all && findings[i].ends_well)) return;
    examine(findings[i], MappedFile::Access::whole, [&](std::string_view bytes) {
      if (const std::uint64_t picture = decode_all(bytes); all) file.content = picture;
    });
  });
  report_faults(findings);
  std::vector<std::string> notes = notes_on_findings(findings);
  for (auto* const files : lists) std::erase_if(*files, [](const ImageFile& file) { return file.pixels == 0; });
  return notes;
}

std::optional<ValueRange> measure_range(std::span<const ImageFile> images) {
  std::int64_t pixels = 0;
  for (const ImageFile& image : images) pixels += image.pixels;
  const auto step = static_cast<std::size_t>(1 + (pixels / pixels_worth_verifying));
  std::vector<ValueRange> ranges((images.size() + step - 1) / step);
  ThreadPool(surveyors_for(ranges.size())).for_each(std::ssize(ranges), [&](std::int64_t i) {
    const MappedFile mapped(images[i * step].path, MappedFile::Access::whole);
    try {
      ranges[i] = range_of(codec_of(mapped.text()).decode_deep(mapped.text()));
    } catch (const InputError&) {
      ranges[i] = {};  // It is damaged, and will be named when its turn comes.
    }
  });
  ValueRange all;
  for (const ValueRange& range : ranges) all = {std::min(all.low, range.low), std::max(all.high, range.high)};
  if (all.low == all.high) all = {std::min(all.low, 0.0), std::max(all.high, 0.0)};  // One ink on transparency.
  return all.low < all.high ? std::optional(all) : std::nullopt;
}

}  // namespace troupe::detail
