#include "troupe/data/detail/image_folder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "troupe/core/detail/encoding.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/csv/values.hpp"
#include "troupe/data/detail/listing.hpp"

namespace troupe::detail {
namespace {

namespace fs = std::filesystem;

/// The folders of classes. No image may lie beside them.
std::vector<std::string> class_folders(const fs::path& folder) {
  Listing listing = list_folder(folder);
  for (const std::string& name : listing.files) {
    if (!holds_picture(folder / name)) continue;
    throw InputError(fmt::format("{}: has no class; move it into the folder of its class, as in {}",
                                 (folder / name).string(), (folder / "CLASS" / name).string()));
  }
  const auto named = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::find_if(listing.folders, [&](const std::string& name) { return is_one_of(name, names); });
  };
  const auto train = named({"train", "training"});
  const auto valid = named({"val", "valid", "validation", "test", "testing"});
  if (train != listing.folders.end() && valid != listing.folders.end() &&
      !list_folder(folder / *train).folders.empty()) {
    throw InputError(fmt::format("{}: holds the parts of a data set, not classes; train on {} and evaluate on {}",
                                 folder.string(), (folder / *train).string(), (folder / *valid).string()));
  }
  return std::move(listing.folders);
}

}  // namespace

std::vector<std::string> list_classes(const fs::path& folder) {
  std::vector<std::string> classes = class_folders(folder);
  for (std::string& name : classes) {
    if (!is_utf8(name)) throw InputError(fmt::format("{}: the name is not UTF-8; rename it", (folder / name).string()));
    name = csv::composed(name);  // A Mac stores accents apart from their letters.
  }
  std::ranges::sort(classes);
  classes.erase(std::unique(classes.begin(), classes.end()), classes.end());
  if (classes.size() < 2) {
    throw InputError(fmt::format("{}: holds {}, expected a folder of images for each of two or more classes",
                                 folder.string(),
                                 classes.empty() ? "no folder" : "only the folder " + classes.front()));
  }
  return classes;
}

std::vector<ImageFile> list_files(const fs::path& path) {
  if (std::error_code fault; fs::is_regular_file(path, fault)) return {{path}};
  std::vector<ImageFile> files;
  for (const fs::path& file : files_under(path)) files.push_back({file});
  return files;
}

std::vector<ImageFile> list_labelled_files(const fs::path& folder, std::span<const std::string> classes) {
  std::vector<ImageFile> files;
  std::map<std::string_view, std::int32_t> labels;
  for (std::int32_t label = 0; const std::string& name : classes) labels.emplace(name, label++);
  for (const std::string& name : class_folders(folder)) {
    const auto label = labels.find(is_utf8(name) ? csv::composed(name) : name);
    if (label == labels.end()) {
      throw InputError(fmt::format("{}: is not one of the {} classes of the training data, such as {}",
                                   (folder / name).string(), classes.size(), classes.front()));
    }
    for (const fs::path& file : files_under(folder / name)) files.push_back({file, label->second});
  }
  std::ranges::stable_sort(files, {}, &ImageFile::label);
  return files;
}

}  // namespace troupe::detail
