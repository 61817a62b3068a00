#include <algorithm>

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
    ensure(of_row(tokens_, row).size() <= tokens.size(), "a text has been cut to its context");
    std::ranges::fill(tokens, std::byte{0xFF});
    std::ranges::fill(types, std::byte{0});
    std::ranges::copy(of_row(tokens_, row), tokens.begin());
    std::ranges::copy(of_row(types_, row), types.begin());
  }

  std::uint64_t fingerprint(std::uint64_t seed) const override {
    seed = content_digest(std::as_bytes(std::span(starts_)), seed);
    seed = content_digest(std::as_bytes(std::span(tokens_)), seed);
    return content_digest(std::as_bytes(std::span(types_)), seed);
  }

  std::int64_t longest() const override { return longest_; }

  std::optional<std::uint64_t> content(std::size_t row) const override { return content_digest(of_row(tokens_, row)); }

 private:
  std::span<const std::byte> of_row(std::span<const std::int32_t> values, std::size_t row) const {
    return std::as_bytes(values.subspan(starts_[row], starts_[row + 1] - starts_[row]));
  }

  std::vector<std::int32_t> tokens_;
  std::vector<std::int32_t> types_;
  std::vector<std::size_t> starts_{0};  ///< Of each row, and of the end.
  std::int64_t longest_ = 0;
};

}  // namespace

std::unique_ptr<Inputs> encode_texts(const Table& table, const TextColumn& text) {
  const std::size_t first = table.column(text.name);
  const bool is_pair = !text.second.empty();
  const std::size_t second = is_pair ? table.column(text.second) : first;
  auto texts = std::make_unique<EncodedTexts>();
  texts->omissions.rows = table.rows();
  for (std::size_t row = 0; row < table.rows(); ++row) {
    const data::EncoderInput input = text.tokenizer.value().encode_input(
        table.cell(row, first), is_pair ? std::optional(table.cell(row, second)) : std::nullopt, text.context);
    texts->omissions.cut_texts += input.is_cut ? 1 : 0;
    texts->add(input);
  }
  return texts;
}

}  // namespace troupe::detail::csv
