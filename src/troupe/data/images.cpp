#include "troupe/data/images.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/detail/edition.hpp"
#include "troupe/core/detail/encoding.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/images/preparation.hpp"
#include "troupe/data/detail/split.hpp"

namespace troupe::detail {
namespace {

namespace fs = std::filesystem;
using data::ImageOptions;

/// The images of a job, before any is held out.
struct FoundImages {
  std::vector<std::string> classes;
  std::vector<ImageFile> train;
  std::vector<ImageFile> valid;
  std::vector<std::string> notes;
};

void check_classes(const fs::path& folder, const std::vector<std::string>& classes) {
  for (const std::string& name : classes) {
    if (is_utf8(name)) continue;
    throw InputError(fmt::format("{}: the name is not UTF-8; rename it", (folder / name).string()));
  }
  if (classes.size() >= 2) return;
  throw InputError(fmt::format("{}: holds {}, expected a folder of images for each of two or more classes",
                               folder.string(), classes.empty() ? "no folder" : "only the folder " + classes.front()));
}

FoundImages find_images(const ImageOptions& options, const std::vector<std::string>& learnt_classes) {
  ImageLayout layout = layout_to_train_on(options.path, std::holds_alternative<std::monostate>(options.valid));
  std::string valid_note;
  fs::path evaluated = layout.valid.empty() ? fs::path() : layout.valid.front().path.parent_path();
  if (const auto* const folder = std::get_if<fs::path>(&options.valid)) {
    ImageLayout other = layout_to_evaluate_on(evaluated = *folder, class_names(layout.train));
    layout.valid = std::move(other.valid);
    if (!other.note.empty()) valid_note = "in data.valid, " + other.note;
  }
  if (!is_first_edition()) leave_out_valid_folders(layout);

  const std::vector<std::string> own = class_names(layout.train);
  const fs::path trained = own.empty() ? options.path : layout.train.front().path.parent_path();
  const auto was_learnt = [&](const std::string& name) { return std::ranges::count(learnt_classes, name) > 0; };
  FoundImages found{!own.empty() && std::ranges::all_of(own, was_learnt) ? learnt_classes : own};
  check_classes(trained, found.classes);
  found.train = labelled_files(std::move(layout.train), found.classes);
  found.valid = labelled_files(std::move(layout.valid), found.classes);
  found.notes = survey_images({&found.train, &found.valid}, options.verify);
  found.notes.insert(found.notes.begin(), {layout.note, valid_note});
  for (std::int32_t label = 0; const std::string& name : found.classes) {
    const bool has_images = std::ranges::binary_search(found.train, label++, {}, &ImageFile::label);
    if (!has_images && std::ranges::binary_search(own, name)) refuse_as_without_images(trained / name);
  }
  if (!evaluated.empty() && found.valid.empty()) refuse_as_without_images(evaluated);
  return found;
}

std::vector<data::Identity> image_identities(const std::vector<ImageFile>& files) {
  std::vector<data::Identity> identities;
  identities.reserve(files.size());
  for (const ImageFile& file : files) identities.push_back({file.content, file.label});
  return identities;
}

/// Nothing if every image stays where it is.
std::optional<Split> split_images(const FoundImages& found, const ImageOptions& options) {
  if (const auto* const fraction = std::get_if<double>(&options.valid)) {
    return split_by_class(image_identities(found.train), *fraction);
  }
  if (found.valid.empty() || is_first_edition()) return {};
  return split_without_copies(image_identities(found.train), image_identities(found.valid));
}

std::vector<ImageFile> deep_training_images(const FoundImages& found, const std::optional<Split>& split) {
  std::vector<ImageFile> deep;
  for (std::int64_t i = 0; i < (split ? split->train.size() : std::ssize(found.train)); ++i) {
    if (const ImageFile& file = found.train[split ? split->train[i] : i]; file.deep) deep.push_back(file);
  }
  return deep;
}

}  // namespace

data::Splits images_after(const ImagePreparation* first, const ImageOptions& options) {
  auto transform = ImageTransform::of(options);
  if (const auto fault = transform.fault()) {
    throw InputError(fmt::format("images: for {}, expected {}", fault->option, fault->expected));
  }
  FoundImages found = find_images(options, first != nullptr ? first->signature().classes : std::vector<std::string>());
  std::optional<Split> split = split_images(found, options);
  if (first != nullptr) {
    transform.range = first->transform().range;
    transform.first_edition = first->transform().first_edition;
  }
  if (!transform.range && !transform.first_edition) transform.range = measure_range(deep_training_images(found, split));

  const auto preparation = std::make_shared<ImagePreparation>("images", transform, found.classes);
  const data::Splits splits{.train = preparation->samples(std::move(found.train), std::move(found.notes)),
                            .valid = found.valid.empty() ? nullptr : preparation->samples(std::move(found.valid)),
                            .classes = std::ssize(found.classes),
                            .preparation = preparation};
  return split ? apply_split(splits, std::move(*split), /*valid_is_apart=*/splits.valid != nullptr) : splits;
}

}  // namespace troupe::detail

namespace troupe::data {

Splits images(const ImageOptions& options) { return detail::images_after(nullptr, options); }

}  // namespace troupe::data
