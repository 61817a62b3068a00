#include "troupe/data/detail/image_folder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "troupe/core/detail/encoding.hpp"
#include "troupe/core/detail/file.hpp"
#include "troupe/core/device.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/crew.hpp"
#include "troupe/data/detail/digest.hpp"
#include "troupe/data/detail/picture.hpp"

namespace troupe::detail {
namespace {

namespace fs = std::filesystem;

/// About two seconds of one core.
constexpr std::int64_t pixels_worth_verifying = 500'000'000;

bool is_one_of(std::string name, std::initializer_list<std::string_view> lower_case_names) {
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return std::ranges::count(lower_case_names, name) > 0;
}

/// What operating systems, archivers and file servers leave in a folder unasked.
bool is_clutter(const std::string& name) {
  return name.starts_with('.') || is_one_of(name, {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin",
                                                   "system volume information", "lost+found"});
}

bool is_named_as_image(const fs::path& file) {
  return is_one_of(file.extension(),
                   {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg",
                    ".jxl",  ".pbm", ".pgm", ".png",  ".ppm",  ".svg",  ".tga", ".tif", ".tiff", ".webp"});
}

[[noreturn]] void cannot_read(const fs::path& path, std::error_code fault) {
  throw InputError(fmt::format("{}: cannot be read: {}", path.string(), fault.message()));
}

struct Listing {
  std::vector<std::string> files;
  std::vector<std::string> folders;
};

/// Whether a link leads to a folder that it lies in.
bool leads_back(const fs::path& link) {
  const fs::path target = fs::canonical(link);
  for (fs::path way = fs::absolute(link).parent_path(); way.has_relative_path(); way = way.parent_path()) {
    if (way.filename() == "." || way.filename() == "..") way = fs::canonical(way);
    if (std::ranges::mismatch(target, fs::canonical(way)).in1 == target.end()) return true;
  }
  return false;
}

Listing list(const fs::path& folder) try {
  Listing listing;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    std::string name = entry.path().filename();
    if (is_clutter(name)) continue;
    std::error_code fault;
    if (entry.is_directory(fault)) {
      if (!entry.is_symlink() || !leads_back(entry.path())) listing.folders.push_back(std::move(name));
    } else if (entry.is_regular_file(fault)) {
      listing.files.push_back(std::move(name));
    } else if (fault && fault != std::errc::too_many_symbolic_link_levels) {
      cannot_read(entry.path(), fault);
    }
  }
  std::ranges::sort(listing.files);
  std::ranges::sort(listing.folders);
  return listing;
} catch (const fs::filesystem_error& error) {
  cannot_read(folder, error.code());
}

/// A folder that several links lead to is read once.
void gather(const fs::path& folder, std::int32_t label, std::set<fs::path>& seen, std::vector<ImageFile>& files) {
  std::error_code fault;
  if (!seen.insert(fs::canonical(folder, fault)).second) return;
  if (fault) cannot_read(folder, fault);
  const Listing listing = list(folder);
  for (const std::string& name : listing.files) files.push_back({folder / name, label});
  for (const std::string& name : listing.folders) gather(folder / name, label, seen, files);
}

std::string_view text_of(const MappedFile& file) {
  return {reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()};
}

/// The folders of classes. No image may lie beside them.
std::vector<std::string> class_folders(const fs::path& folder) {
  Listing listing = list(folder);
  for (const std::string& name : listing.files) {
    if (!is_picture(text_of(MappedFile(folder / name, MappedFile::Access::scattered)))) continue;
    throw InputError(fmt::format("{}: has no class; move it into the folder of its class, as in {}",
                                 (folder / name).string(), (folder / "CLASS" / name).string()));
  }
  const auto named = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::find_if(listing.folders, [&](const std::string& name) { return is_one_of(name, names); });
  };
  const auto train = named({"train", "training"});
  const auto valid = named({"val", "valid", "validation", "test", "testing"});
  if (train != listing.folders.end() && valid != listing.folders.end() && !list(folder / *train).folders.empty()) {
    throw InputError(fmt::format("{}: holds the parts of a data set, not classes; train on {} and evaluate on {}",
                                 folder.string(), (folder / *train).string(), (folder / *valid).string()));
  }
  return std::move(listing.folders);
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
    look(text_of(mapped));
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

std::vector<std::string> list_classes(const fs::path& folder) {
  std::vector<std::string> classes = class_folders(folder);
  if (classes.size() < 2) {
    throw InputError(fmt::format("{}: holds {}, expected a folder of images for each of two or more classes",
                                 folder.string(),
                                 classes.empty() ? "no folder" : "only the folder " + classes.front()));
  }
  for (const std::string& name : classes) {
    if (!is_utf8(name)) throw InputError(fmt::format("{}: the name is not UTF-8; rename it", (folder / name).string()));
  }
  return classes;
}

std::vector<ImageFile> list_files(const fs::path& path) {
  if (std::error_code fault; fs::is_regular_file(path, fault)) return {{path}};
  std::vector<ImageFile> files;
  std::set<fs::path> seen;
  gather(path, 0, seen, files);
  return files;
}

std::vector<ImageFile> list_labelled_files(const fs::path& folder, std::span<const std::string> classes) {
  std::vector<ImageFile> files;
  std::map<std::string_view, std::int32_t> labels;
  for (std::int32_t label = 0; const std::string& name : classes) labels.emplace(name, label++);
  for (const std::string& name : class_folders(folder)) {
    if (!labels.contains(name)) {
      throw InputError(fmt::format("{}: is not one of the {} classes of the training data, such as {}",
                                   (folder / name).string(), classes.size(), classes.front()));
    }
    std::set<fs::path> seen;
    gather(folder / name, labels[name], seen, files);
  }
  return files;
}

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
