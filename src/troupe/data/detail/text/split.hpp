#pragma once

// Which tokens are trained on, and which are held out.

#include <string>
#include <vector>

#include "troupe/data/detail/text/token_run.hpp"

namespace troupe::detail {

struct TextSplit {
  TokenRun train;
  TokenRun valid;
  std::vector<std::string> notes;
};

/// Holds out about a fraction of the tokens, of which there are at least two: whole documents from all over, with their
/// copies, and the end of each document that is too long for that. The first edition holds out the end of all.
TextSplit split_text(const std::shared_ptr<const TokenFile>& file, double fraction);

/// For validation text from other files: leaves the copies of its documents out of training. Throws an InputError if it
/// is one document, and most of that lies inside the others. The first edition does neither.
TextSplit split_text(const std::shared_ptr<const TokenFile>& train, const std::shared_ptr<const TokenFile>& valid);

}  // namespace troupe::detail
