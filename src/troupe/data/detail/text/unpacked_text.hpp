#pragma once

#include <cstdint>
#include <vector>

#include "troupe/data/detail/text/token_run.hpp"

namespace troupe::detail {

/// What a data set of text also is, so that a person can see its documents before they are packed into samples.
class UnpackedText {
 public:
  virtual ~UnpackedText() = default;

  /// The first `count` documents, or fewer, with the tokens that stand around them. One that is longer than a sample
  /// comes in several pieces, each of which counts.
  virtual std::vector<std::vector<std::int32_t>> first_documents(std::int64_t count) const = 0;

  virtual const TokenRun& tokens() const = 0;
};

}  // namespace troupe::detail
