#include "troupe/data/detail/listing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "troupe/core/error.hpp"

namespace troupe::detail {
namespace {

namespace fs = std::filesystem;

bool is_clutter(const std::string& name) {
  return name.starts_with('.') || name.starts_with("~$") || name.ends_with('~') ||
         is_one_of(name, {"__macosx", "icon\r", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin",
                          "system volume information", "lost+found"});
}

[[noreturn]] void cannot_read(const fs::path& path, std::error_code fault) {
  throw InputError(fmt::format("{}: cannot be read: {}", path.string(), fault.message()));
}

/// Whether a link leads to a folder that it lies in.
bool leads_back(const fs::path& link) {
  const fs::path target = fs::canonical(link);
  for (fs::path way = fs::absolute(link).parent_path(); way.has_relative_path(); way = way.parent_path()) {
    if (way.filename() == "." || way.filename() == "..") way = fs::canonical(way);
    if (std::ranges::mismatch(target, fs::canonical(way)).in1 == target.end()) return true;
  }
  return false;
}

void gather(const fs::path& folder, std::set<fs::path>& seen, std::vector<fs::path>& files) {
  std::error_code fault;
  const fs::path real = fs::canonical(folder, fault);
  if (fault) cannot_read(folder, fault);
  if (!seen.insert(real).second) return;
  const Listing listing = list_folder(folder);
  for (const std::string& name : listing.files) files.push_back(folder / name);
  for (const std::string& name : listing.folders) gather(folder / name, seen, files);
}

}  // namespace

Listing list_folder(const fs::path& folder) try {
  Listing listing;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    std::string name = entry.path().filename();
    if (is_clutter(name)) continue;
    std::error_code fault;
    if (entry.is_directory(fault)) {
      if (std::error_code absent; fs::exists(entry.path() / "run.json", absent)) continue;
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

std::vector<fs::path> files_under(const fs::path& folder) {
  std::vector<fs::path> files;
  std::set<fs::path> seen;
  gather(folder, seen, files);
  return files;
}

std::string lower_case(std::string_view name) {
  std::string lower(name);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> lower_case_names) {
  return std::ranges::count(lower_case_names, lower_case(name)) > 0;
}

}  // namespace troupe::detail
