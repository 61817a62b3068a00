#include "troupe/data/detail/images/layout.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "troupe/core/detail/edition.hpp"
#include "troupe/core/detail/encoding.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/images/folder.hpp"
#include "troupe/data/detail/listing.hpp"
#include "troupe/data/detail/tables/values.hpp"

namespace troupe::detail {
namespace {

namespace fs = std::filesystem;

/// In the order in which they are preferred for evaluation, which training data never is.
enum class PartUse : std::uint8_t { valid, test, train };

struct PartName {
  std::vector<std::string> others;  ///< The words beside the one that tells, as in "seg_train" and "train_dir".
  PartUse use;
};

std::optional<PartUse> use_named_by(const std::string& word) {
  if (is_one_of(word, {"train", "training"})) return PartUse::train;
  if (is_one_of(word, {"val", "valid", "validate", "validation", "dev"})) return PartUse::valid;
  if (is_one_of(word, {"test", "testing", "eval", "evaluation", "holdout"})) return PartUse::test;
  return {};
}

/// For names such as "Val", "training_set", "TestData" and "train2017".
std::optional<PartName> part_name(const std::string& folder) {
  std::vector<std::string> words(1);
  for (const char letter : lower_case(folder)) {
    letter >= 'a' && letter <= 'z' ? words.back().push_back(letter) : words.push_back("");
  }
  for (std::string& word : words) {
    for (const std::string_view filler : {"set", "data", "images", "imgs", "split"}) {
      if (word.ends_with(filler)) word.resize(word.size() - filler.size());
    }
  }
  std::erase(words, "");
  for (std::ptrdiff_t i = std::ssize(words) - 1; i >= 0; --i) {
    if (const auto use = use_named_by(words[i])) {
      words.erase(words.begin() + i);
      return PartName{words, *use};
    }
  }
  return {};
}

struct ImagePart {
  std::string name;
  PartUse use = PartUse::train;
  std::vector<ClassFolder> classes;  ///< Without their files.
  fs::path stray;                    ///< An image that lies beside them.
};

/// A Mac stores accents apart from their letters.
std::string class_name_of(const std::string& folder) { return is_utf8(folder) ? csv::composed(folder) : folder; }

fs::path stray_image(const fs::path& folder, const Listing& listing) {
  for (const std::string& name : listing.files) {
    if (holds_picture(folder / name)) return folder / name;
  }
  return {};
}

ImagePart classes_in(const fs::path& folder, const Listing& listing) {
  ImagePart part{.stray = stray_image(folder, listing)};
  for (const std::string& name : listing.folders) part.classes.push_back({class_name_of(name), folder / name});
  return part;
}

ImagePart part_in(const fs::path& parent, const std::string& name, PartUse use) {
  fs::path folder = parent / name;
  if (list_folder(folder).folders == std::vector{name}) folder /= name;  // As unpacking an archive often leaves it.
  ImagePart part = classes_in(folder, list_folder(folder));
  part.name = name;
  part.use = use;
  return part;
}

/// Whether a training part and another have two classes in common.
bool parts_share_classes(const std::vector<ImagePart>& parts) {
  std::set<std::string> trained;
  std::set<std::string> evaluated;
  for (const ImagePart& part : parts) {
    for (const ClassFolder& each : part.classes) (part.use == PartUse::train ? trained : evaluated).insert(each.name);
  }
  return std::ranges::count_if(evaluated, [&](const std::string& name) { return trained.contains(name); }) >= 2;
}

/// As in train/cat and val/cat. Classes may have such names too, as a train among vehicles has, so more must fit.
std::vector<ImagePart> parts_above_classes(const fs::path& folder, const Listing& listing) {
  std::map<std::vector<std::string>, std::vector<ImagePart>> named_alike;
  for (const std::string& name : listing.folders) {
    if (const auto named = part_name(name)) named_alike[named->others].push_back(part_in(folder, name, named->use));
  }
  std::vector<ImagePart> all;
  std::size_t pairs = 0;
  for (auto& [others, parts] : named_alike) {
    const auto train = std::ranges::find(parts, PartUse::train, &ImagePart::use);
    const bool has_train = train != parts.end();
    const bool has_both = has_train && std::ranges::min(parts, {}, &ImagePart::use).use != PartUse::train;
    const bool is_all = parts.size() == listing.folders.size();
    const bool nested = !(has_train ? *train : parts.front()).classes.empty();
    if (has_both ? is_all || nested : is_all && nested && (parts.size() == 1 || !has_train)) return std::move(parts);
    if (has_both) ++pairs;
    all.insert(all.end(), parts.begin(), parts.end());
  }
  if (pairs >= 2) {
    throw InputError(fmt::format(
        "{}: its folders are named by both class and part, as cat_train and cat_val are; arrange them as train/cat and "
        "val/cat",
        folder.string()));
  }
  // Parts may be named unlike each other, as train_augmented and val are.
  if (all.size() < listing.folders.size() || !parts_share_classes(all)) all.clear();
  return all;
}

/// As in cat/train and cat/val.
std::vector<ImagePart> parts_within_classes(const fs::path& folder, const Listing& listing) {
  std::map<std::string, ImagePart> by_name;
  for (const std::string& name : listing.folders) {
    const Listing within = list_folder(folder / name);
    for (const std::string& inner : within.folders) {
      const auto named = part_name(inner);
      if (!named || !named->others.empty()) return {};
      ImagePart& part = by_name.try_emplace(inner, ImagePart{"*/" + inner, named->use}).first->second;
      part.classes.push_back({class_name_of(name), folder / name / inner});
    }
    if (within.folders.empty() || !stray_image(folder / name, within).empty()) return {};
  }
  std::vector<ImagePart> parts;
  parts.reserve(by_name.size());
  for (auto& [name, part] : by_name) parts.push_back(std::move(part));
  if (!parts.empty()) parts.front().stray = stray_image(folder, listing);
  return parts;
}

/// As in cat and val/cat.
std::vector<ImagePart> parts_among_classes(const fs::path& folder, const Listing& listing) {
  std::vector<ImagePart> parts;
  Listing rest = listing;
  const auto is_class = [&](const ClassFolder& inner) {
    return std::ranges::binary_search(listing.folders, inner.path.filename().string());
  };
  for (const std::string& name : listing.folders) {
    const auto named = part_name(name);
    if (!named || named->use == PartUse::train) continue;
    ImagePart part = part_in(folder, name, named->use);
    if (part.classes.empty() || !std::ranges::all_of(part.classes, is_class)) continue;
    parts.push_back(std::move(part));
    std::erase(rest.folders, name);
  }
  if (parts.empty()) return {};
  parts.push_back(classes_in(folder, rest));
  parts.back().name = "the other folders";
  return parts;
}

/// Empty if the folder holds just classes.
std::vector<ImagePart> parts_of(const fs::path& folder, const Listing& listing) {
  for (const auto find : {parts_above_classes, parts_within_classes, parts_among_classes}) {
    if (auto parts = find(folder, listing); !parts.empty()) return parts;
  }
  return {};
}

void take_part(const ImagePart& part, std::vector<ClassFolder>& classes) {
  if (!part.stray.empty()) {
    throw InputError(fmt::format("{}: has no class; move it into the folder of its class, as in {}",
                                 part.stray.string(),
                                 (part.stray.parent_path() / "CLASS" / part.stray.filename()).string()));
  }
  for (ClassFolder folder : part.classes) {
    for (const fs::path& file : files_under(folder.path)) folder.files.push_back(file);
    classes.push_back(std::move(folder));
  }
}

/// Those of the best use among the ones that are sorted into the classes, as a contest's test images are not.
std::vector<ImagePart> parts_to_evaluate_on(std::vector<ImagePart> parts, std::span<const std::string> classes) {
  const auto is_known = [&](const ClassFolder& folder) { return std::ranges::count(classes, folder.name) > 0; };
  std::erase_if(parts, [&](const ImagePart& part) {
    return part.use == PartUse::train || std::ranges::none_of(part.classes, is_known);
  });
  if (parts.empty()) return parts;
  const PartUse best = std::ranges::min(parts, {}, &ImagePart::use).use;
  std::erase_if(parts, [&](const ImagePart& part) { return part.use != best; });
  return parts;
}

/// Takes the parts, and says so.
std::string take_parts(const std::vector<ImagePart>& parts, std::vector<ClassFolder>& classes,
                       std::vector<std::string>& unused) {
  std::vector<std::string> names;
  for (const ImagePart& part : parts) {
    take_part(part, classes);
    names.push_back(part.name);
    std::erase(unused, part.name);
  }
  return fmt::to_string(fmt::join(names, " and "));
}

/// The parts, and the folders that lie beside them.
std::vector<std::string> names_around(const std::vector<ImagePart>& parts, const Listing& listing) {
  const auto is_folder = [&](const ImagePart& part) { return std::ranges::count(listing.folders, part.name) > 0; };
  if (std::ranges::all_of(parts, is_folder)) return listing.folders;
  std::vector<std::string> names;
  names.reserve(parts.size());
  for (const ImagePart& part : parts) names.push_back(part.name);
  return names;
}

}  // namespace

ImageLayout layout_to_train_on(const fs::path& folder, bool wants_valid) {
  const Listing listing = list_folder(folder);
  const std::vector<ImagePart> parts = is_first_edition() ? std::vector<ImagePart>() : parts_of(folder, listing);
  std::vector<ImagePart> trained = parts;
  std::erase_if(trained, [](const ImagePart& part) { return part.use != PartUse::train; });
  ImageLayout layout;
  if (trained.empty()) {
    take_part(classes_in(folder, listing), layout.train);
    return layout;
  }
  std::vector<std::string> unused = names_around(parts, listing);
  layout.note = "the folder is split into parts: training on " + take_parts(trained, layout.train, unused);
  if (const auto evaluated = parts_to_evaluate_on(parts, class_names(layout.train));
      wants_valid && !evaluated.empty()) {
    layout.note += ", evaluating on " + take_parts(evaluated, layout.valid, unused);
  }
  if (!unused.empty()) {
    layout.note += wants_valid
                       ? fmt::format("; not used: {}", fmt::join(unused, ", "))
                       : fmt::format(", not on {}; data.valid says what to evaluate on", fmt::join(unused, ", "));
  }
  return layout;
}

ImageLayout layout_to_evaluate_on(const fs::path& folder, std::span<const std::string> classes) {
  const Listing listing = list_folder(folder);
  const std::set<std::string> known(classes.begin(), classes.end());
  const auto is_known = [&](const std::string& name) { return known.contains(class_name_of(name)); };
  const bool holds_classes = std::ranges::all_of(listing.folders, is_known);
  std::vector<ImagePart> parts;
  if (!holds_classes) {
    parts = parts_of(folder, listing);
  } else if (!is_first_edition()) {
    parts = parts_within_classes(folder, listing);
  }
  ImageLayout layout;
  if (parts.empty()) {
    take_part(classes_in(folder, listing), layout.valid);
    return layout;
  }
  const std::vector<ImagePart> evaluated = parts_to_evaluate_on(parts, classes);
  std::vector<std::string> unused = names_around(parts, listing);
  if (evaluated.empty()) {
    throw InputError(
        fmt::format("{}: holds {}, but no part such as val or test with a folder for each class; name the "
                    "folder to evaluate on",
                    folder.string(), fmt::join(unused, ", ")));
  }
  layout.note = "the folder is split into parts: evaluating on " + take_parts(evaluated, layout.valid, unused);
  if (!unused.empty()) layout.note += fmt::format(", not on {}", fmt::join(unused, ", "));
  return layout;
}

}  // namespace troupe::detail
