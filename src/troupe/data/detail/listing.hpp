#pragma once

// What is in a user's folder, in the order of the names' bytes. Left out are hidden files and folders, what operating
// systems, archivers and editors leave unasked, the folders of runs, and links that lead in a circle. A fault is an
// InputError.

#include <filesystem>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace troupe::detail {

struct Listing {
  std::vector<std::string> files;  ///< The names of regular files.
  std::vector<std::string> folders;
};

Listing list_folder(const std::filesystem::path& folder);

/// The regular files of a folder, then those under each folder in it. One that several links lead to is read once.
std::vector<std::filesystem::path> files_under(const std::filesystem::path& folder);

/// Only the letters of ASCII change.
std::string lower_case(std::string_view name);

/// In any letter case.
bool is_one_of(std::string_view name, std::initializer_list<std::string_view> lower_case_names);

}  // namespace troupe::detail
