#pragma once

// Finding the images in a folder, and their faults. Every order is that of the names' bytes.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace troupe::detail {

struct ImageFile {
  std::string path;
  std::int32_t label = 0;
  std::uint64_t digest = 0;  ///< Of its size and its two ends.
};

/// The names of the folders in a folder to train on, composed (Unicode's NFC).
std::vector<std::string> list_classes(const std::filesystem::path& folder);

/// The files that may be images, at any depth in a folder, or the one file that `path` is.
std::vector<ImageFile> list_files(const std::filesystem::path& path);

/// The same for the folders in `folder`, each of which must bear the name of a class.
std::vector<ImageFile> list_labelled_files(const std::filesystem::path& folder, std::span<const std::string> classes);

/// Whether the file is an image by its content, also in a format that cannot be read.
bool holds_picture(const std::filesystem::path& file);

/// The files that are images, with their digests. One InputError lists those that cannot be read.
/// `verify` is that of `data::ImageOptions`.
std::vector<ImageFile> survey_images(std::vector<ImageFile> files, std::optional<bool> verify);

}  // namespace troupe::detail
