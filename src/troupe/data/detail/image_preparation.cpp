#include "troupe/data/detail/image_preparation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "troupe/core/detail/file.hpp"
#include "troupe/core/detail/hash.hpp"
#include "troupe/core/detail/json.hpp"
#include "troupe/data/detail/image_keys.hpp"
#include "troupe/data/detail/in_place.hpp"

namespace troupe::detail {
namespace {

namespace fs = std::filesystem;

constexpr int format = 1;

class ImageSet final : public InPlaceDataset {
 public:
  /// `key` stands for all that is not in the files.
  ImageSet(std::vector<ImageFile> files, ImageTransform transform, std::uint64_t key)
      : InPlaceDataset(std::ssize(files), transform.input(), {DType::i32, {}}),
        files_(std::move(files)),
        transform_(std::move(transform)),
        key_(key) {}

  void copy_augmented(std::int64_t index, std::uint64_t key, std::span<std::byte> input,
                      std::span<std::byte> target) const override {
    check(index, input, target);
    decode(files_[index], key, input, target);
  }

  bool costly() const override { return true; }

  std::uint64_t fingerprint() const override {
    std::uint64_t key = key_;
    for (const ImageFile& file : files_) key = derive(derive(key, file.label), file.digest);
    return key;
  }

 private:
  void write(std::int64_t index, std::span<std::byte> input, std::span<std::byte> target) const override {
    decode(files_[index], std::nullopt, input, target);
  }

  void decode(const ImageFile& file, std::optional<std::uint64_t> key, std::span<std::byte> input,
              std::span<std::byte> target) const {
    const std::string bytes = read_file(file.path, most_picture_bytes);
    try {
      transform_.apply(bytes, key, input);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}", file.path, error.what()));
    }
    std::memcpy(target.data(), &file.label, sizeof file.label);
  }

  std::vector<ImageFile> files_;
  ImageTransform transform_;
  std::uint64_t key_;
};

[[noreturn]] void no_images(const fs::path& path) {
  std::error_code fault;
  throw InputError(
      fmt::format("{}: {} JPEG or PNG image", path.string(), fs::is_directory(path, fault) ? "holds no" : "is not a"));
}

}  // namespace

ImagePreparation::ImagePreparation(std::string_view kind, ImageTransform transform, std::vector<std::string> classes)
    : kind_(kind),
      transform_(std::move(transform)),
      signature_{.input = transform_.input(), .classes = std::move(classes)} {}

std::shared_ptr<const data::Dataset> ImagePreparation::read(const fs::path& folder, Checks checks) const {
  std::vector<ImageFile> files = survey_images(list_labelled_files(folder, signature_.classes), checks.verify);
  if (files.empty()) no_images(folder);
  std::vector<bool> present(signature_.classes.size());
  for (const ImageFile& file : files) present[file.label] = true;
  if (const auto absent = std::find(present.begin(), present.end(), false);
      checks.every_class && absent != present.end()) {
    no_images(folder / signature_.classes[absent - present.begin()]);
  }
  return std::make_shared<ImageSet>(std::move(files), transform_, derive(0, to_json()));
}

std::shared_ptr<const data::Dataset> ImagePreparation::labelled(const fs::path& path) const { return read(path, {}); }

data::Questions ImagePreparation::unlabelled(const fs::path& path) const {
  // They are about to be decoded anyway.
  std::vector<ImageFile> files = survey_images(list_files(path), false);
  if (files.empty()) no_images(path);
  data::Questions questions{.heading = "file"};
  for (const ImageFile& file : files) questions.names.push_back(file.path);
  questions.samples = std::make_shared<ImageSet>(std::move(files), transform_, derive(0, to_json()));
  return questions;
}

std::string ImagePreparation::to_json() const {
  return Json{{"kind", kind_},
              {"format", format},
              {"classes", signature_.classes},
              {"height", transform_.height},
              {"width", transform_.width},
              {"mean", transform_.mean},
              {"deviation", transform_.deviation},
              {"crop_ratio", transform_.crop_ratio},
              {"interpolation", filter_of(transform_.interpolation).name}}
      .dump();
}

ImagePreparation ImagePreparation::from_json(std::string_view kind, std::string_view json,
                                             std::string_view origin) try {
  const Json object = parse_json(json, origin);
  const auto require = [&](bool holds, std::string_view key, std::string_view expected) {
    if (!holds) throw InputError(fmt::format("{}: for \"{}\", expected {}", origin, key, expected));
  };
  const auto whole_number = [&](const char* key) {
    require(object.at(key).is_number_integer(), key, "a whole number");
    return object.at(key).get<std::int64_t>();
  };
  require(object.at("kind").get<std::string>() == kind, "kind", kind);
  require(whole_number("format") == format, "format", fmt::format("{}; a newer Troupe may read it", format));
  const auto* const filter = std::ranges::find(filters, object.at("interpolation").get<std::string>(), &Filter::name);
  require(filter != filters.end(), "interpolation", "bilinear or bicubic");
  ImageTransform transform{.height = whole_number("height"),
                           .width = whole_number("width"),
                           .mean = object.at("mean").get<std::vector<double>>(),
                           .deviation = object.at("deviation").get<std::vector<double>>(),
                           .crop_ratio = object.at("crop_ratio").get<double>(),
                           .interpolation = filter->interpolation};
  if (const auto fault = transform.fault()) require(false, fault->option, fault->expected);
  auto classes = object.at("classes").get<std::vector<std::string>>();
  require(!classes.empty(), "classes", "at least one");
  return {kind, std::move(transform), std::move(classes)};
} catch (const Json::exception& error) {
  throw InputError(fmt::format("{}: is damaged: {}", origin, error.what()));
}

std::shared_ptr<const data::Preparation> image_preparation(std::string_view json, std::string_view origin) {
  return std::make_shared<ImagePreparation>(ImagePreparation::from_json("images", json, origin));
}

}  // namespace troupe::detail
