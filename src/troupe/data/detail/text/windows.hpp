#pragma once

#include <memory>
#include <optional>

#include "troupe/data/dataset.hpp"
#include "troupe/data/detail/text/token_run.hpp"

namespace troupe::detail {

/// Windows of `context` tokens, each `stride` after the one before, until the last token has been a target. Without a
/// stride they follow one another, and in training each epoch begins them at another token. It is an UnpackedText.
std::shared_ptr<const data::Dataset> text_windows(TokenRun text, std::int64_t context,
                                                  std::optional<std::int64_t> stride, std::vector<std::string> notes);

}  // namespace troupe::detail
