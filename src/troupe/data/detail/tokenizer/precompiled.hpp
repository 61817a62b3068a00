#pragma once

#include "troupe/data/detail/tokenizer/steps.hpp"

namespace troupe::detail::tokenizing {

/// The normalizer Precompiled, from SentencePiece's map of characters in Base64. A damaged map is an InputError.
Step precompiled(std::string_view base64);

}  // namespace troupe::detail::tokenizing
