#include "troupe/data/idx.hpp"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <system_error>

#include "troupe/core/detail/edition.hpp"
#include "troupe/core/detail/hash.hpp"
#include "troupe/data/detail/digest.hpp"
#include "troupe/data/detail/images/keys.hpp"
#include "troupe/data/detail/images/preparation.hpp"
#include "troupe/data/detail/in_place.hpp"
#include "troupe/data/detail/split.hpp"

namespace troupe::data {
namespace {

namespace fs = std::filesystem;

/// Reads a file whether it is gzipped or not.
class Stream {
 public:
  explicit Stream(const fs::path& file) : file_(gzopen(file.c_str(), "rbe"), gzclose) {
    if (!file_) throw InputError(fmt::format("cannot be read: {}", std::generic_category().message(errno)));
    gzbuffer(file_.get(), 1 << 18);
  }

  /// Up to `count` bytes. Memory grows with what the file holds, not with what its header claims.
  std::vector<std::uint8_t> read(std::size_t count) {
    std::vector<std::uint8_t> bytes;
    bytes.reserve(std::min<std::size_t>(count, 64 << 20));
    for (bool more = true; more && bytes.size() < count;) {
      const std::size_t have = bytes.size();
      const std::size_t want = std::min<std::size_t>(count - have, 1 << 20);
      bytes.resize(have + want);
      const std::size_t got = gzfread(bytes.data() + have, 1, want, file_.get());
      bytes.resize(have + got);
      more = got == want;
    }
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status == Z_ERRNO) throw InputError(fmt::format("cannot be read: {}", std::generic_category().message(errno)));
    if (status == Z_BUF_ERROR) throw InputError("is cut off: its gzip stream does not end; fetch it again");
    if (status != Z_OK) throw InputError("is damaged: its gzip stream does not check out; fetch it again");
    return bytes;
  }

 private:
  std::unique_ptr<gzFile_s, decltype(&gzclose)> file_;
};

struct Array {
  fs::path file;
  Shape shape;
  std::vector<std::uint8_t> values;
};

/// The format: two zero bytes, the element type, the rank, a big-endian 32-bit size for each dimension, the elements.
Array read_array(const fs::path& file, std::size_t rank) try {
  constexpr std::uint8_t unsigned_bytes = 0x08;
  Stream stream(file);
  const auto header = stream.read(4 + (4 * rank));
  if (header.size() < 4 + (4 * rank)) throw InputError("is cut off: it ends within its header; fetch it again");
  if (header[0] != 0 || header[1] != 0) throw InputError("is not an IDX file");
  if (header[2] != unsigned_bytes) {
    throw InputError(fmt::format("holds elements of type {:#04x}, expected unsigned bytes (0x08)", header[2]));
  }
  if (header[3] != rank) throw InputError(fmt::format("has rank {}, expected {}", header[3], rank));
  Array array{.file = file, .shape = Shape(rank)};
  for (std::size_t i = 0; i < 4 * rank; ++i) array.shape[i / 4] = (array.shape[i / 4] << 8) | header[4 + i];
  const auto count = static_cast<std::size_t>(element_count(array.shape));
  if (count == 0) throw InputError(fmt::format("is empty: its shape is {}", to_string(array.shape)));
  array.values = stream.read(count);
  if (array.values.size() < count) {
    throw InputError(fmt::format("is cut off: it has {} of the {} bytes of {}; fetch it again", array.values.size(),
                                 count, to_string(array.shape)));
  }
  if (!stream.read(1).empty()) throw InputError(fmt::format("goes on after its {} values", to_string(array.shape)));
  return array;
} catch (const InputError& error) {
  throw InputError(fmt::format("{}: {}", file.string(), error.what()));
}

/// Images of the height and width that `training` ends in.
Array read_images_like(const fs::path& file, const Shape& training) {
  Array images = read_array(file, 3);
  if (images.shape[1] != training[1] || images.shape[2] != training[2]) {
    throw InputError(fmt::format("{}: has images of {} x {}, but those of the training data are {} x {}", file.string(),
                                 images.shape[1], images.shape[2], training[1], training[2]));
  }
  return images;
}

std::vector<std::string> numerals(std::int64_t count) {
  std::vector<std::string> names(count);
  for (std::int64_t i = 0; i < count; ++i) names[i] = std::to_string(i);
  return names;
}

std::optional<fs::path> find_file(const fs::path& folder, std::string_view name, int rank) {
  for (const std::string_view ending : {"", ".gz"}) {
    for (const char joint : {'-', '.'}) {
      fs::path file = folder / fmt::format("{}{}idx{}-ubyte{}", name, joint, rank, ending);
      std::error_code fault;
      if (fs::is_regular_file(file, fault)) return file;
      if (fault == std::errc::permission_denied) {
        throw InputError(fmt::format("{}: cannot be read: {}", file.string(), fault.message()));
      }
    }
  }
  return std::nullopt;
}

fs::path locate(const fs::path& folder, std::string_view name, int rank) {
  if (const auto file = find_file(folder, name, rank)) return *file;
  throw InputError(fmt::format("{}: holds no {}-idx{}-ubyte, gzipped or not", folder.string(), name, rank));
}

/// Blocks of a fixed size in local arrays, which compilers vectorise without a check for overlap or alignment.
template <std::size_t Block>
void scale_pixels(std::span<const std::uint8_t>& from, std::span<std::byte>& to) {
  for (; from.size() >= Block; from = from.subspan(Block), to = to.subspan(Block * sizeof(float))) {
    std::array<float, Block> scaled;
    for (std::size_t i = 0; i < Block; ++i) scaled[i] = static_cast<float>(from[i]) / 255.0F;
    std::memcpy(to.data(), scaled.data(), sizeof scaled);
  }
}

class Images final : public detail::InPlaceDataset {
 public:
  Images(Array images, Array labels)
      : InPlaceDataset(images.shape[0], {DType::f32, {1, images.shape[1], images.shape[2]}}, {DType::i32, {}}),
        images_(std::move(images)),
        labels_(std::move(labels)) {
    if (labels_.shape[0] != size()) {
      throw InputError(fmt::format("{}: has {} labels, but {} has {} images", labels_.file.string(), labels_.shape[0],
                                   images_.file.filename().string(), size()));
    }
  }

  const Array& images() const { return images_; }
  std::int64_t classes() const { return std::ranges::max(labels_.values) + 1; }

  std::uint64_t fingerprint() const override {
    std::uint64_t key = detail::derive(0, to_string(images_.shape));
    for (const Array* array : {&images_, &labels_}) key = detail::digest(key, std::as_bytes(std::span(array->values)));
    return key;
  }

  std::optional<Identity> identity(std::int64_t index) const override {
    return Identity{detail::content_digest(std::as_bytes(pixels_of(index))), labels_.values.at(index)};
  }

  SampleSource source(std::int64_t index) const override {
    return {fmt::format("{}: image {}", images_.file.string(), index)};
  }

 private:
  std::span<const std::uint8_t> pixels_of(std::int64_t index) const {
    const std::size_t count = images_.shape[1] * images_.shape[2];
    return std::span(images_.values).subspan(index * count, count);
  }

  void write(std::int64_t index, std::span<std::byte> input, std::span<std::byte> target) const override {
    auto pixels = pixels_of(index);
    scale_pixels<16>(pixels, input);
    scale_pixels<1>(pixels, input);
    const std::int32_t label = labels_.values[index];
    std::memcpy(target.data(), &label, sizeof label);
  }

  Array images_;
  Array labels_;
};

/// It takes IDX files, and image files as grey at the size of the training images.
class IdxPreparation final : public detail::ImagePreparation {
 public:
  explicit IdxPreparation(ImagePreparation images) : ImagePreparation(std::move(images)) {}

  std::shared_ptr<const Dataset> labelled(const fs::path& path) const override {
    const auto file = find_file(path, "t10k-images", 3);
    if (!file) return ImagePreparation::labelled(path);
    const fs::path labels = locate(path, "t10k-labels", 1);
    auto images = std::make_shared<Images>(read_images(*file), read_array(labels, 1));
    if (images->classes() > std::ssize(signature().classes)) {
      throw InputError(fmt::format("{}: has the label {}, but the training data has only {} classes", labels.string(),
                                   images->classes() - 1, signature().classes.size()));
    }
    return images;
  }

  Questions unlabelled(const fs::path& path) const override {
    if (path.filename().string().find("idx3-ubyte") == std::string::npos) return ImagePreparation::unlabelled(path);
    Array images = read_images(path);
    const std::int64_t count = images.shape[0];
    Array zeros{.shape = {count}, .values = std::vector<std::uint8_t>(count)};
    return {std::make_shared<Images>(std::move(images), std::move(zeros)), "image", numerals(count)};
  }

 private:
  Array read_images(const fs::path& file) const { return read_images_like(file, signature().input.shape); }
};

}  // namespace

Splits idx(const fs::path& folder) {
  if (std::error_code fault; !fs::is_directory(folder, fault)) {
    throw InputError(fmt::format("{}: {}; expected a folder with four IDX files, such as train-images-idx3-ubyte.gz",
                                 folder.string(), fault ? fault.message() : "is not a folder"));
  }
  const std::array files = {locate(folder, "train-images", 3), locate(folder, "train-labels", 1),
                            locate(folder, "t10k-images", 3), locate(folder, "t10k-labels", 1)};
  const auto train = std::make_shared<Images>(read_array(files[0], 3), read_array(files[1], 1));
  const Shape& shape = train->images().shape;
  const auto valid = std::make_shared<Images>(read_images_like(files[2], shape), read_array(files[3], 1));
  const std::int64_t classes = std::max(train->classes(), valid->classes());
  const detail::ImagePreparation images(
      "idx", {.height = shape[1], .width = shape[2], .first_edition = detail::is_first_edition()}, numerals(classes));
  return detail::without_copies_of_valid(
      {.train = train, .valid = valid, .classes = classes, .preparation = std::make_shared<IdxPreparation>(images)});
}

}  // namespace troupe::data

namespace troupe::detail {

std::shared_ptr<const data::Preparation> idx_preparation(std::string_view json, std::string_view origin) {
  return std::make_shared<data::IdxPreparation>(ImagePreparation::from_json("idx", json, origin));
}

}  // namespace troupe::detail
