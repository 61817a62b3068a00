#pragma once

#include "troupe/data/detail/tokenizer/rules.hpp"

namespace troupe::detail::tokenizing {

/// Sets the templates, `before_text` and `after_text` of rules that have all their tokens.
void read_post_processor(const Json& stage, TokenizerRules& rules);

}  // namespace troupe::detail::tokenizing
