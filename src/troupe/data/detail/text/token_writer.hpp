#pragma once

#include "troupe/core/detail/partial_file.hpp"
#include "troupe/data/detail/text/corpus.hpp"
#include "troupe/data/tokenizer.hpp"

namespace troupe::detail {

/// Appends a TokenFile. One thread reads and writes while `threads` others encode, and their number changes no byte.
void write_tokens(const Corpus& corpus, const data::Tokenizer& tokenizer, int threads, PartialFile& partial);

}  // namespace troupe::detail
