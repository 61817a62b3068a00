#pragma once

#include <memory>

#include "troupe/data/detail/text/corpus.hpp"
#include "troupe/data/detail/text/token_file.hpp"
#include "troupe/data/tokenizer.hpp"

namespace troupe::detail {

/// Tokenises the corpus unless the user's cache has it. Many processes may ask at once.
std::shared_ptr<const TokenFile> cached_tokens(const Corpus& corpus, const data::Tokenizer& tokenizer);

}  // namespace troupe::detail
