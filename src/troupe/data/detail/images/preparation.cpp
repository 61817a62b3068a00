#include "troupe/data/detail/images/preparation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "troupe/core/detail/file.hpp"
#include "troupe/core/detail/hash.hpp"
#include "troupe/core/detail/json.hpp"
#include "troupe/data/detail/images/keys.hpp"
#include "troupe/data/detail/in_place.hpp"

namespace troupe::detail {
namespace {

namespace fs = std::filesystem;

/// Format 1 has no range, and is applied as the first edition did.
constexpr int image_format = 2;

class ImageSet final : public InPlaceDataset {
 public:
  /// `key` stands for all that is not in the files.
  ImageSet(std::vector<ImageFile> files, ImageTransform transform, std::uint64_t key, std::vector<std::string> notes)
      : InPlaceDataset(std::ssize(files), transform.input(), {DType::i32, {}}),
        files_(std::move(files)),
        transform_(std::move(transform)),
        key_(key),
        notes_(std::move(notes)) {}

  void copy_augmented(std::int64_t index, std::uint64_t key, std::span<std::byte> input,
                      std::span<std::byte> target) const override {
    check(index, input, target);
    decode(files_[index], key, input, target);
  }

  data::SampleSource source(std::int64_t index) const override { return {files_.at(index).path}; }
  bool costly() const override { return true; }
  std::vector<std::string> notes() const override { return notes_; }

  std::optional<data::Identity> identity(std::int64_t index) const override {
    return data::Identity{files_.at(index).content, files_.at(index).label};
  }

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
    // A file that cannot be opened is this machine's trouble, and no damage: other workers would not leave it out.
    const std::string bytes = read_file(file.path, most_picture_bytes);
    try {
      transform_.apply(bytes, key, input);
    } catch (const InputError& error) {
      throw data::DamagedSample(fmt::format("{}: {}", file.path, error.what()));
    }
    std::memcpy(target.data(), &file.label, sizeof file.label);
  }

  std::vector<ImageFile> files_;
  ImageTransform transform_;
  std::uint64_t key_;
  std::vector<std::string> notes_;
};

}  // namespace

ImagePreparation::ImagePreparation(std::string_view kind, ImageTransform transform, std::vector<std::string> classes)
    : kind_(kind),
      transform_(std::move(transform)),
      signature_{.input = transform_.input(), .classes = std::move(classes)} {}

std::shared_ptr<const data::Dataset> ImagePreparation::samples(std::vector<ImageFile> files,
                                                               std::vector<std::string> notes) const {
  std::erase(notes, "");
  return std::make_shared<ImageSet>(std::move(files), transform_, derive(0, to_json()), std::move(notes));
}

std::shared_ptr<const data::Dataset> ImagePreparation::labelled(const fs::path& path) const {
  ImageLayout layout = layout_to_evaluate_on(path, signature_.classes);
  std::vector<ImageFile> files = labelled_files(std::move(layout.valid), signature_.classes);
  std::vector<std::string> notes = survey_images({&files}, std::nullopt);
  if (files.empty()) refuse_as_without_images(path);
  notes.insert(notes.begin(), layout.note);
  return samples(std::move(files), std::move(notes));
}

data::Questions ImagePreparation::unlabelled(const fs::path& path) const {
  std::vector<ImageFile> files = unlabelled_images(path);
  if (files.empty()) refuse_as_without_images(path);
  data::Questions questions{.heading = "file"};
  for (const ImageFile& file : files) questions.names.push_back(file.path);
  questions.samples = samples(std::move(files));
  return questions;
}

std::string ImagePreparation::summary() const {
  std::string line = fmt::format("{} classes; an image becomes {} x {} pixels of {}", signature_.classes.size(),
                                 transform_.width, transform_.height, transform_.mean.size() == 1 ? "grey" : "colour");
  if (const auto& range = transform_.range) {
    line += fmt::format("; in files of more than 8 bits, {:g} is black and {:g} is white", range->low, range->high);
  }
  return line;
}

std::string ImagePreparation::to_json() const {
  Json object{{"kind", kind_},
              {"format", transform_.first_edition ? 1 : image_format},
              {"classes", signature_.classes},
              {"height", transform_.height},
              {"width", transform_.width},
              {"mean", transform_.mean},
              {"deviation", transform_.deviation},
              {"crop_ratio", transform_.crop_ratio},
              {"interpolation", filter_of(transform_.interpolation).name}};
  if (transform_.range) object["range"] = {transform_.range->low, transform_.range->high};
  if (transform_.crops_as_transformers) object["crops_as_transformers"] = true;
  return object.dump();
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
  const std::int64_t stored = whole_number("format");
  require(stored >= 1 && stored <= image_format, "format",
          fmt::format("at most {}; a newer Troupe may read it", image_format));
  const auto* const filter = std::ranges::find(filters, object.at("interpolation").get<std::string>(), &Filter::name);
  require(filter != filters.end(), "interpolation", "bilinear or bicubic");
  ImageTransform transform{.height = whole_number("height"),
                           .width = whole_number("width"),
                           .mean = object.at("mean").get<std::vector<double>>(),
                           .deviation = object.at("deviation").get<std::vector<double>>(),
                           .crop_ratio = object.at("crop_ratio").get<double>(),
                           .interpolation = filter->interpolation,
                           .first_edition = stored == 1,
                           .crops_as_transformers = object.value("crops_as_transformers", false)};
  if (object.contains("range")) {
    transform.range = ValueRange{object.at("range").at(0).get<double>(), object.at("range").at(1).get<double>()};
  }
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
