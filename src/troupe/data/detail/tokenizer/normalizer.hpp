#pragma once

#include "troupe/data/detail/tokenizer/steps.hpp"

namespace troupe::detail::tokenizing {

/// The steps of a "normalizer". Each rewrites a piece, and none cuts it.
std::vector<Step> read_normalizer(const Json& stage);

}  // namespace troupe::detail::tokenizing
