#pragma once

#include "troupe/data/detail/images/folder.hpp"
#include "troupe/data/detail/images/transform.hpp"
#include "troupe/data/preparation.hpp"

namespace troupe::detail {

/// Reads image files for a model that was trained on data of the kind `kind`.
class ImagePreparation : public data::Preparation {
 public:
  ImagePreparation(std::string_view kind, ImageTransform transform, std::vector<std::string> classes);

  /// The inverse of `to_json`, which leaves out augmentation.
  static ImagePreparation from_json(std::string_view kind, std::string_view json, std::string_view origin);

  /// The files have been surveyed.
  std::shared_ptr<const data::Dataset> samples(std::vector<ImageFile> files, std::vector<std::string> notes = {}) const;

  const ImageTransform& transform() const { return transform_; }
  const data::Signature& signature() const override { return signature_; }
  std::shared_ptr<const data::Dataset> labelled(const std::filesystem::path& path) const override;
  data::Questions unlabelled(const std::filesystem::path& path) const override;
  std::string summary() const override;
  std::string to_json() const override;

 private:
  std::string kind_;
  ImageTransform transform_;
  data::Signature signature_;
};

/// `data::images` for a model that has learnt with `first`, which may be null. The levels of pixels stay as they were,
/// and so do the classes, unless there is a new one.
data::Splits images_after(const ImagePreparation* first, const data::ImageOptions& options);

}  // namespace troupe::detail
