#pragma once

// Finding text again that has been cut up, joined or sorted, and so is no longer the same documents.

#include <functional>

#include "troupe/data/detail/text/token_run.hpp"

namespace troupe::detail {

/// Hands `take` a digest of the passage of `length` tokens at each place, in blocks. Over 2^28 tokens would take long
/// to search, and give none.
void for_each_passage(const TokenRun& text, std::int64_t length,
                      const std::function<void(std::span<const std::uint64_t>)>& take);

/// Whether `trained` has more than this share of the passages of `length` tokens in `held`, beyond what any text of its
/// kind would: that is told by how much it repeats itself.
bool has_passages_of(const TokenRun& trained, const TokenRun& held, std::int64_t length, double share);

}  // namespace troupe::detail
