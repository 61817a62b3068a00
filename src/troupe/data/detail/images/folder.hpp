#pragma once

// Finding the images in a folder, and their faults. Every order is that of the names' bytes.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "troupe/data/detail/images/layout.hpp"
#include "troupe/data/detail/images/picture_levels.hpp"

namespace troupe::detail {

struct ImageFile {
  std::string path;
  std::int32_t label = 0;
  std::uint64_t digest = 0;   ///< Of its size and its two ends; of all its bytes, if another file has the same ends.
  std::uint64_t content = 0;  ///< Equal for copies. If all images were decoded, also for the same pixels saved anew.
  std::int32_t pixels = 0;
  bool deep = false;
};

/// In order, each once.
std::vector<std::string> class_names(std::span<const ClassFolder> folders);

/// Takes out of training what lies in the folders to evaluate on, by whatever path or link it is reached.
void leave_out_valid_folders(ImageLayout& layout);

/// The files of the folders, each of which must bear the name of a class.
std::vector<ImageFile> labelled_files(std::vector<ClassFolder> folders, std::span<const std::string> classes);

/// The images, sound or not, at any depth in a folder, or the one file that `path` is.
std::vector<ImageFile> unlabelled_images(const std::filesystem::path& path);

/// Whether the file is an image by its content, also in a format that cannot be read.
bool holds_picture(const std::filesystem::path& file);

/// Keeps the files that are images, and fills in their members. One InputError lists those that cannot be read.
/// `verify` is that of `data::ImageOptions`. It returns notes on what was passed over.
std::vector<std::string> survey_images(std::initializer_list<std::vector<ImageFile>*> lists,
                                       std::optional<bool> verify);

/// The values that these deep images use; of very many, those of an even spread.
std::optional<ValueRange> measure_range(std::span<const ImageFile> images);

[[noreturn]] void refuse_as_without_images(const std::filesystem::path& path);

}  // namespace troupe::detail
