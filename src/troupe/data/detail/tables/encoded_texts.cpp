#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "troupe/core/error.hpp"
#include "troupe/data/detail/digest.hpp"
#include "troupe/data/detail/tables/inputs.hpp"
#include "troupe/data/preparation.hpp"

namespace troupe::detail::csv {
namespace {

class EncodedTexts final : public Inputs {
 public:
  void add(const data::EncoderInput& text) {
    tokens_.insert(tokens_.end(), text.tokens.begin(), text.tokens.end());
    types_.insert(types_.end(), text.types.begin(), text.types.end());
    starts_.push_back(tokens_.size());
    longest_ = std::max(longest_, std::ssize(text.tokens));
  }

  void write(std::size_t row, std::span<std::byte> input) const override {
    static_assert(data::EncodedText::padding == -1 && data::EncodedText::tokens == 0);
    const std::span<std::byte> tokens = input.first(input.size() / data::EncodedText::rows);
    const std::span<std::byte> types = input.last(tokens.size());
    const std::size_t bytes = (starts_[row + 1] - starts_[row]) * sizeof(std::int32_t);
    ensure(bytes <= tokens.size(), "a text has been cut to its context");
    std::ranges::fill(tokens, std::byte{0xFF});
    std::ranges::fill(types, std::byte{0});
    std::ranges::copy(std::as_bytes(std::span(tokens_).subspan(starts_[row])).first(bytes), tokens.begin());
    std::ranges::copy(std::as_bytes(std::span(types_).subspan(starts_[row])).first(bytes), types.begin());
  }

  std::uint64_t fingerprint(std::uint64_t seed) const override {
    seed = content_digest(std::as_bytes(std::span(starts_)), seed);
    seed = content_digest(std::as_bytes(std::span(tokens_)), seed);
    return content_digest(std::as_bytes(std::span(types_)), seed);
  }

  std::int64_t longest() const override { return longest_; }

 private:
  std::vector<std::int32_t> tokens_;
  std::vector<std::int32_t> types_;
  std::vector<std::size_t> starts_{0};  ///< Of each row, and of the end.
  std::int64_t longest_ = 0;
};

}  // namespace

std::unique_ptr<const Inputs> encode_texts(const Table& table, const TextColumn& text) {
  const std::size_t first = table.column(text.name);
  const auto second = text.second.empty() ? std::nullopt : std::optional(table.column(text.second));
  auto texts = std::make_unique<EncodedTexts>();
  std::size_t cut = 0;
  for (std::size_t row = 0; row < table.rows(); ++row) {
    const data::EncoderInput input = text.tokenizer.value().encode_input(
        table.cell(row, first), second ? std::optional(table.cell(row, *second)) : std::nullopt, text.context);
    cut += input.is_cut ? 1 : 0;
    texts->add(input);
  }
  if (cut > 0) {
    texts->notes.push_back(fmt::format("{} of {} {} are longer than data.context, and are cut to {} tokens", cut,
                                       table.rows(), second ? "pairs of texts" : "texts", text.context));
  }
  return texts;
}

}  // namespace troupe::detail::csv
