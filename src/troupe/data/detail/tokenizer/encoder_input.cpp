#include "troupe/data/detail/tokenizer/encoder_input.hpp"

#include <fmt/format.h>

#include <array>

#include "troupe/core/error.hpp"

namespace troupe::detail::tokenizing {
namespace {

/// The shorter text may keep half of the room, and the longer one gets the rest. Of equals, the second is the longer.
std::array<std::size_t, 2> share_room(std::size_t first, std::size_t second, std::size_t room) {
  const std::size_t of_shorter = std::min({first, second, room / 2});
  const std::size_t of_longer = std::min(std::max(first, second), room - of_shorter);
  return first > second ? std::array{of_longer, of_shorter} : std::array{of_shorter, of_longer};
}

}  // namespace

data::EncoderInput encoder_input(const TokenizerRules& rules, std::span<const std::vector<std::int32_t>> texts,
                                 std::int64_t longest) {
  const bool is_pair = texts.size() == 2;
  const Template& slots = is_pair ? rules.for_pair : rules.for_text;
  if (slots.empty()) throw InputError("the tokenizer's post-processor has no template for a pair of texts");
  const std::int64_t special = std::ssize(slots) - std::ssize(texts);
  if (longest < special) {
    throw InputError(fmt::format("a length of {} tokens is too short for the {} that the tokenizer puts around {}",
                                 longest, special, is_pair ? "a pair of texts" : "a text"));
  }
  const auto kept = share_room(texts[0].size(), is_pair ? texts[1].size() : 0, longest - special);
  data::EncoderInput input;
  for (const Slot& slot : slots) {
    std::span tokens(&slot.token, 1);
    if (slot.token == no_token) {
      const std::span whole = texts[slot.text];
      tokens = rules.truncates_left ? whole.last(kept[slot.text]) : whole.first(kept[slot.text]);
      input.is_cut |= tokens.size() < whole.size();
    }
    input.tokens.insert(input.tokens.end(), tokens.begin(), tokens.end());
    input.types.resize(input.tokens.size(), slot.type);
  }
  return input;
}

}  // namespace troupe::detail::tokenizing
