#pragma once

#include "troupe/data/detail/image_folder.hpp"
#include "troupe/data/detail/image_transform.hpp"
#include "troupe/data/preparation.hpp"

namespace troupe::detail {

/// Reads image files for a model that was trained on data of the kind `kind`.
class ImagePreparation : public data::Preparation {
 public:
  ImagePreparation(std::string_view kind, ImageTransform transform, std::vector<std::string> classes);

  /// The inverse of `to_json`, which leaves out augmentation.
  static ImagePreparation from_json(std::string_view kind, std::string_view json, std::string_view origin);

  struct Checks {
    bool every_class = false;  ///< Whether each class must have an image.
    std::optional<bool> verify;
  };

  /// A folder with a folder a class.
  std::shared_ptr<const data::Dataset> read(const std::filesystem::path& folder, Checks checks) const;

  const data::Signature& signature() const override { return signature_; }
  std::shared_ptr<const data::Dataset> labelled(const std::filesystem::path& path) const override;
  data::Questions unlabelled(const std::filesystem::path& path) const override;
  std::string to_json() const override;

 private:
  std::string kind_;
  ImageTransform transform_;
  data::Signature signature_;
};

}  // namespace troupe::detail
