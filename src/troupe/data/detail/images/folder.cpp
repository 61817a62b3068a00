#include "troupe/data/detail/images/folder.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "troupe/core/error.hpp"

namespace troupe::detail {
namespace {

namespace fs = std::filesystem;

/// Follows links once for each run of files in one folder.
class RealFolders {
 public:
  const fs::path& of(std::string_view file) {
    if (const std::string_view folder = file.substr(0, file.rfind('/')); folder != named_) {
      named_ = folder;
      real_ = fs::weakly_canonical(named_);
    }
    return real_;
  }

 private:
  std::string named_;
  fs::path real_;
};

}  // namespace

std::vector<std::string> class_names(std::span<const ClassFolder> folders) {
  std::set<std::string> names;
  for (const ClassFolder& folder : folders) names.insert(folder.name);
  return {names.begin(), names.end()};
}

void leave_out_valid_folders(ImageLayout& layout) {
  RealFolders real;
  std::set<fs::path> held;
  for (const ClassFolder& folder : layout.valid) {
    for (const std::string& file : folder.files) held.insert(real.of(file));
  }
  if (held.empty()) return;
  const std::vector<std::string> evaluated = class_names(layout.valid);
  std::vector<ClassFolder> kept;
  std::size_t left_out = 0;
  for (ClassFolder& folder : layout.train) {
    const std::size_t count =
        std::erase_if(folder.files, [&](const auto& file) { return held.contains(real.of(file)); });
    left_out += count;
    if (count == 0 || std::ranges::any_of(folder.files, holds_picture)) {
      kept.push_back(std::move(folder));
    } else if (std::ranges::binary_search(evaluated, folder.name)) {
      throw InputError(
          fmt::format("{}: all its images are also in data.valid, and what is evaluated on is never trained "
                      "on; give data.valid other data or a fraction",
                      folder.path.string()));
    }
  }
  layout.train = std::move(kept);
  if (left_out == 0) return;
  layout.note += fmt::format("{}{} files in data.path belong to data.valid, and are not trained on",
                             layout.note.empty() ? "" : "; ", left_out);
}

std::vector<ImageFile> labelled_files(std::vector<ClassFolder> folders, std::span<const std::string> classes) {
  std::vector<ImageFile> files;
  std::vector<std::string> unknown;
  std::map<std::string_view, std::int32_t> labels;
  for (std::int32_t label = 0; const std::string& name : classes) labels.emplace(name, label++);
  for (ClassFolder& folder : folders) {
    if (const auto label = labels.find(folder.name); label != labels.end()) {
      for (std::string& file : folder.files) files.push_back({std::move(file), label->second});
    } else {
      unknown.push_back(folder.path);
    }
  }
  if (!unknown.empty()) {
    const std::size_t count = unknown.size();
    unknown.resize(std::min<std::size_t>(count, 20));
    throw InputError(fmt::format("{}{}: {} not one of the {} classes of the training data, such as {}",
                                 fmt::join(unknown, ", "),
                                 count > unknown.size() ? fmt::format(" and {} more", count - unknown.size()) : "",
                                 count == 1 ? "is" : "each is", classes.size(), classes.front()));
  }
  std::ranges::stable_sort(files, {}, &ImageFile::label);
  return files;
}

void refuse_as_without_images(const fs::path& path) {
  std::error_code fault;
  throw InputError(fmt::format("{}: {} JPEG, PNG, WebP, BMP, GIF or TIFF image", path.string(),
                               fs::is_directory(path, fault) ? "holds no" : "is not a"));
}

}  // namespace troupe::detail
