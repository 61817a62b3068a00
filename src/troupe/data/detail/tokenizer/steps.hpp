#pragma once

#include <functional>
#include <vector>

#include "troupe/data/detail/tokenizer/pattern.hpp"
#include "troupe/data/detail/tokenizer/piece.hpp"

namespace troupe::detail::tokenizing {

using PieceSink = std::function<void(const Piece&)>;

/// Rewrites a piece or cuts it up, and hands on the results in their order.
using Step = std::function<void(const Piece&, const PieceSink&)>;

/// Neither a step nor `take` is given an empty piece.
void run_steps(std::span<const Step> steps, const Piece& piece, const PieceSink& take);

/// Puts `content` for each match.
Step replacing(Pattern pattern, std::string content);

/// Puts `prefix` before each piece that has not had it and for which `wants` holds.
Step prefixing(std::string prefix, std::function<bool(const Piece&)> wants);

/// What becomes of the matches at which a piece is cut.
enum class Matches { removed, isolated, merged_with_previous, merged_with_next, contiguous };

/// With `invert`, what lies between the matches counts as the matches.
Step splitting(Pattern pattern, Matches matches, bool invert = false);

}  // namespace troupe::detail::tokenizing
