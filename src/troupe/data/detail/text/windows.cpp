#include "troupe/data/detail/text/windows.hpp"

#include <algorithm>
#include <cstring>

#include "troupe/core/detail/hash.hpp"
#include "troupe/data/detail/in_place.hpp"
#include "troupe/data/detail/text/unpacked_text.hpp"
#include "troupe/data/text.hpp"

namespace troupe::detail {
namespace {

class TextWindows final : public InPlaceDataset, public UnpackedText {
 public:
  TextWindows(TokenRun text, std::int64_t context, std::int64_t stride, bool shifts, std::vector<std::string> notes)
      : InPlaceDataset(1 + ((std::max<std::int64_t>(text.size() - 1 - context, 0) + stride - 1) / stride),
                       {DType::i32, {context}}, {DType::i32, {context}}),
        text_(std::move(text)),
        context_(context),
        stride_(stride),
        shifts_(shifts),
        notes_(std::move(notes)) {}

  void copy_drawn(data::Draw draw, std::span<std::byte> input, std::span<std::byte> target) const override {
    check(draw.index, input, target);
    write_shifted(draw.index, shifts_ ? static_cast<std::int64_t>(draw.epoch_key % pairs()) : 0, input, target);
  }

  std::uint64_t fingerprint() const override {
    const std::uint64_t key = derive(derive(text_.fingerprint(), context_), stride_);
    return shifts_ ? derive(key, "shifts") : key;
  }

  /// Copies are told apart as documents, and windows that shift have none.
  std::optional<data::Identity> identity(std::int64_t /*index*/) const override { return {}; }

  std::vector<std::string> notes() const override { return notes_; }

  std::vector<std::vector<std::int32_t>> first_documents(std::int64_t count) const override {
    return text_.first_documents(count, context_);
  }

  const TokenRun& tokens() const override { return text_; }

 private:
  /// Of a token and the next.
  std::int64_t pairs() const { return text_.size() - 1; }

  void write(std::int64_t index, std::span<std::byte> input, std::span<std::byte> target) const override {
    write_shifted(index, 0, input, target);
  }

  /// The pairs form a ring, so every offset gives as many windows, and each pair lies in one of them.
  void write_shifted(std::int64_t index, std::int64_t offset, std::span<std::byte> input,
                     std::span<std::byte> target) const {
    const std::int64_t count = std::min(context_, pairs() - (index * stride_));
    const std::int64_t first = (offset + (index * stride_)) % pairs();
    const std::int64_t head = std::min(count, pairs() - first);
    const auto fill = [&](std::span<std::byte> row, std::int64_t ahead, std::int32_t padding) {
      text_.copy(first + ahead, row.first(head * 4));
      text_.copy(ahead, row.subspan(head * 4, (count - head) * 4));
      for (std::int64_t i = count; i < context_; ++i) std::memcpy(&row[i * 4], &padding, sizeof padding);
    };
    fill(input, 0, 0);
    fill(target, 1, data::padding_target);
  }

  TokenRun text_;
  std::int64_t context_;
  std::int64_t stride_;
  bool shifts_;
  std::vector<std::string> notes_;
};

}  // namespace

std::shared_ptr<const data::Dataset> text_windows(TokenRun text, std::int64_t context,
                                                  std::optional<std::int64_t> stride, std::vector<std::string> notes) {
  return std::make_shared<TextWindows>(std::move(text), context, stride.value_or(context), !stride, std::move(notes));
}

}  // namespace troupe::detail
