#include "troupe/jobs/detail/packed_texts.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "troupe/data/preparation.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::detail {
namespace {

/// The first dimension of the packed inputs. `firsts` has a value for each text, and the others one for each place.
struct TextField {
  enum : std::uint8_t { tokens, types, positions, lengths, firsts, count };
};

constexpr std::int64_t width_multiple = 8;  // For cuDNN's attention.

std::int64_t multiple_from(std::int64_t least, std::int64_t of) { return (least + of - 1) / of * of; }

struct Arrangement {
  std::int64_t rows = 0;
  std::int64_t width = 0;
  std::vector<std::int64_t> firsts;  ///< For each text.
};

/// Each size is a program to compile. With eight between one power of two and the next, about 5% of a size is padding.
std::int64_t size_from(std::int64_t places) {
  return multiple_from(
      places, std::max<std::int64_t>(16, static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(places) / 8)));
}

/// Puts each text, from the longest down, into the emptiest row. False if one does not fit.
bool fill_rows(Arrangement& arrangement, std::span<const std::int64_t> lengths, std::span<const std::int64_t> order) {
  std::vector<std::int64_t> used(arrangement.rows);
  for (const std::int64_t text : order) {
    const auto row = std::ranges::min_element(used);
    if (*row + lengths[text] > arrangement.width) return false;
    arrangement.firsts[text] = ((row - used.begin()) * arrangement.width) + *row;
    *row += lengths[text];
  }
  return true;
}

/// The fewest places that hold the texts. Rows stay narrow, since attention on a GPU pays for a row's whole width.
Arrangement arrange(std::span<const std::int64_t> lengths, std::int64_t longest) {
  std::vector<std::int64_t> order(lengths.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::int64_t text) { return lengths[text]; });
  const std::int64_t widest = std::max<std::int64_t>(512, 2 * longest);
  Arrangement made{.firsts = order};
  for (std::int64_t places = size_from(std::reduce(lengths.begin(), lengths.end()));
       places < std::ssize(lengths) * longest; places = size_from(places + 1)) {
    made.rows = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(multiple_from(places, widest) / widest));
    made.width = places / made.rows;
    if (fill_rows(made, lengths, order)) return made;
  }
  made.rows = std::ssize(lengths);
  made.width = longest;
  fill_rows(made, lengths, order);
  return made;
}

HostTensor pack_texts(std::span<const std::int32_t> samples, std::int64_t count, std::int64_t context) {
  const auto row_of = [&](std::int64_t text, int row) {
    return samples.subspan(((text * data::EncodedText::rows) + row) * context, context);
  };
  std::vector<std::int64_t> lengths(count);
  for (std::int64_t text = 0; text < count; ++text) {
    const auto tokens = row_of(text, data::EncodedText::tokens);
    lengths[text] = std::find(tokens.begin() + 1, tokens.end(), data::EncodedText::padding) - tokens.begin();
  }
  const Arrangement arrangement = arrange(lengths, multiple_from(context, width_multiple));
  const std::int64_t places = arrangement.rows * arrangement.width;

  std::vector<std::int32_t> packed(TextField::count * places);
  const auto field = [&](int number) { return std::span(packed).subspan(number * places, places); };
  std::ranges::fill(field(TextField::lengths), 1);  // A place that is left over sees only itself.
  for (std::int64_t text = 0; text < count; ++text) {
    const std::int64_t first = arrangement.firsts[text];
    const auto own = [&](int number) { return field(number).subspan(first, lengths[text]); };
    std::copy_n(row_of(text, data::EncodedText::tokens).begin(), lengths[text], own(TextField::tokens).begin());
    std::copy_n(row_of(text, data::EncodedText::types).begin(), lengths[text], own(TextField::types).begin());
    std::iota(own(TextField::positions).begin(), own(TextField::positions).end(), 0);
    std::ranges::fill(own(TextField::lengths), lengths[text]);
    field(TextField::firsts)[text] = static_cast<std::int32_t>(first);
  }
  return {packed, {TextField::count, arrangement.rows, arrangement.width}};
}

}  // namespace

BatchPacking text_packing(std::int64_t context) {
  return {.pack =
              [context](std::span<const std::byte> inputs, std::int64_t samples) {
                return pack_texts(
                    {reinterpret_cast<const std::int32_t*>(inputs.data()), inputs.size() / sizeof(std::int32_t)},
                    samples, context);
              },
          .largest =
              [context](std::int64_t samples) {
                return Shape{TextField::count, samples, multiple_from(context, width_multiple)};
              }};
}

models::Texts packed_texts(const Tensor& inputs, std::int64_t count) {
  const std::vector<Tensor> fields = unbind(inputs);
  return {.tokens = fields[TextField::tokens],
          .types = fields[TextField::types],
          .positions = fields[TextField::positions],
          .lengths = fields[TextField::lengths],
          .firsts = slice(flatten(fields[TextField::firsts]), 0, 0, count)};
}

}  // namespace troupe::detail
