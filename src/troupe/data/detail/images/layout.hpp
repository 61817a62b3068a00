#pragma once

// Which folders hold classes, and which are the parts of a data set, such as train/ and val/.

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace troupe::detail {

struct ClassFolder {
  std::string name;  ///< Composed (Unicode's NFC).
  std::filesystem::path path;
  std::vector<std::string> files;  ///< At any depth. Some may be no images.
};

struct ImageLayout {
  std::vector<ClassFolder> train;
  std::vector<ClassFolder> valid;
  std::string note;  ///< Which part became what; empty if there are no parts.
};

/// Its `valid` is the folder's own part to evaluate on, if there is one and it is wanted.
ImageLayout layout_to_train_on(const std::filesystem::path& folder, bool wants_valid);

/// Its `train` is empty. `classes` are those of the training data.
ImageLayout layout_to_evaluate_on(const std::filesystem::path& folder, std::span<const std::string> classes);

}  // namespace troupe::detail
