#pragma once

#include "troupe/data/detail/tokenizer/rules.hpp"

namespace troupe::detail::tokenizing {

/// Fills the post-processor's template with one text or two, which are cut so that all has at most `longest` tokens.
data::EncoderInput encoder_input(const TokenizerRules& rules, std::span<const std::vector<std::int32_t>> texts,
                                 std::int64_t longest);

}  // namespace troupe::detail::tokenizing
