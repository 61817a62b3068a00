#pragma once

#include <functional>
#include <memory>

#include "troupe/core/detail/partial_file.hpp"
#include "troupe/data/detail/text/corpus.hpp"
#include "troupe/data/detail/text/token_file.hpp"
#include "troupe/data/tokenizer.hpp"

namespace troupe::detail {

/// One way of making a file of tokens from a corpus.
struct CacheEntry {
  std::uint64_t rules = 0;  ///< A digest of all that the file follows from, besides the corpus' files.
  std::function<void(PartialFile&)> write;
  std::function<void(const std::filesystem::path&)> open;  ///< Maps the file. Throws an InputError if it is damaged.
};

/// Opens the entry for this corpus in the user's cache, and writes it first if need be. Many processes may ask at once.
void open_cached(const Corpus& corpus, const CacheEntry& entry);

/// Tokenises the corpus unless the user's cache has it. Many processes may ask at once.
std::shared_ptr<const TokenFile> cached_tokens(const Corpus& corpus, const data::Tokenizer& tokenizer);

}  // namespace troupe::detail
