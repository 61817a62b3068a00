#include "troupe/data/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "troupe/core/detail/file.hpp"
#include "troupe/core/detail/hash.hpp"
#include "troupe/data/detail/digest.hpp"
#include "troupe/data/detail/in_place.hpp"

namespace troupe::data {
namespace {

using detail::MappedFile;
using Bytes = std::span<const std::byte>;

void write_tokens(Bytes bytes, std::int32_t padding, std::span<std::byte> row) {
  for (std::size_t i = 0; i < row.size() / sizeof padding; ++i) {
    const std::int32_t token = i < bytes.size() ? std::to_integer<std::int32_t>(bytes[i]) : padding;
    std::memcpy(&row[i * sizeof token], &token, sizeof token);
  }
}

/// Windows of `context` bytes of `text`, each `stride` after the one before, until the last byte has been a target.
class Windows final : public detail::InPlaceDataset {
 public:
  Windows(std::shared_ptr<const MappedFile> file, Bytes text, std::int64_t context, std::int64_t stride)
      : InPlaceDataset(1 + ((std::max<std::int64_t>(std::ssize(text) - 1 - context, 0) + stride - 1) / stride),
                       {DType::i32, {context}}, {DType::i32, {context}}),
        file_(std::move(file)),
        text_(text),
        context_(context),
        stride_(stride) {}

  /// All of a small text. Of a large one, its size and evenly spread blocks, the first and the last among them.
  std::uint64_t fingerprint() const override {
    constexpr std::size_t blocks = 256;
    constexpr std::size_t block = 4096;
    std::uint64_t key = detail::derive(detail::derive(text_.size(), context_), stride_);
    if (text_.size() <= small_text) return detail::digest(key, text_);
    for (std::size_t i = 0; i < blocks; ++i) {
      key = detail::digest(key, text_.subspan((text_.size() - block) * i / (blocks - 1), block));
    }
    return key;
  }

  /// Up to this size a text is read whole, and so read ahead.
  static constexpr std::size_t small_text = 64 << 20;

 private:
  void write(std::int64_t index, std::span<std::byte> input, std::span<std::byte> target) const override {
    const Bytes rest = text_.subspan(index * stride_);
    const std::size_t count = std::min<std::size_t>(context_, rest.size() - 1);
    write_tokens(rest.first(count), 0, input);
    write_tokens(rest.subspan(1, count), padding_target, target);
  }

  std::shared_ptr<const MappedFile> file_;
  Bytes text_;
  std::int64_t context_;
  std::int64_t stride_;
};

std::shared_ptr<const MappedFile> map_text(const std::filesystem::path& path) {
  std::error_code reported_by_mapping;
  const bool small = std::filesystem::file_size(path, reported_by_mapping) <= Windows::small_text;
  auto file = std::make_shared<MappedFile>(path, small ? MappedFile::Access::whole : MappedFile::Access::scattered);
  const std::string_view start(reinterpret_cast<const char*>(file->bytes().data()), file->bytes().size());
  if (start.size() < 2)
    throw InputError(fmt::format("{}: has {} bytes, too few for text", path.string(), start.size()));
  if (start.starts_with("\x1F\x8B")) throw InputError(fmt::format("{}: is gzipped; unpack it first", path.string()));
  return file;
}

}  // namespace

Splits text(const TextOptions& options) {
  const std::int64_t context = options.context;
  if (constexpr int most = std::numeric_limits<int>::max(); context < 1 || context > most) {
    throw InputError(fmt::format("text data: context is {}, expected 1 to {}", context, most));
  }
  const auto file = map_text(options.path);
  Bytes train = file->bytes();
  Splits splits{.classes = 256};
  if (const auto* const fraction = std::get_if<double>(&options.valid)) {
    if (!(*fraction > 0 && *fraction < 1)) {
      throw InputError(fmt::format("the fraction to hold out is {}, expected more than 0 and less than 1", *fraction));
    }
    const auto size = std::ssize(train);
    const auto held = std::clamp<std::int64_t>(std::llround(*fraction * static_cast<double>(size)), 1, size - 1);
    // One byte more, from which the first that is held out is predicted.
    splits.valid = std::make_shared<Windows>(file, train.last(held + 1), context, context);
    train = train.first(size - held);
  } else if (const auto* const path = std::get_if<std::filesystem::path>(&options.valid)) {
    const auto other = map_text(*path);
    splits.valid = std::make_shared<Windows>(other, other->bytes(), context, context);
  }
  if (std::ssize(train) <= context) {
    throw InputError(fmt::format("{}: has {} bytes to train on, but a context of {} takes at least {}",
                                 options.path.string(), train.size(), context, context + 1));
  }
  splits.train = std::make_shared<Windows>(file, train, context, 1);
  return splits;
}

}  // namespace troupe::data
