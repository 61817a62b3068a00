#include "troupe/data/detail/tokenizer/steps.hpp"

#include "troupe/core/error.hpp"

namespace troupe::detail::tokenizing {
namespace {

/// Whether two neighbours, each a match or not, stay in one piece.
bool stay_together(Matches matches, bool first_matches, bool second_matches) {
  if (matches == Matches::merged_with_previous) return !first_matches && second_matches;
  if (matches == Matches::merged_with_next) return first_matches && !second_matches;
  return matches == Matches::contiguous && first_matches == second_matches;
}

/// Steps that each multiply the text would otherwise fill the memory.
void run_bounded(std::span<const Step> steps, const Piece& piece, const PieceSink& take, std::size_t longest) {
  if (piece.text.empty()) return;
  if (piece.text.size() > longest) throw InputError("the tokenizer makes a text more than 64 times as long");
  if (steps.empty()) return take(piece);
  steps.front()(piece, [&](const Piece& made) { run_bounded(steps.subspan(1), made, take, longest); });
}

}  // namespace

void run_steps(std::span<const Step> steps, const Piece& piece, const PieceSink& take) {
  run_bounded(steps, piece, take, 64 * piece.text.size());
}

Step replacing(Pattern pattern, std::string content) {
  return [pattern = std::move(pattern), content = std::move(content)](const Piece& piece, const PieceSink& take) {
    Rewriter rewriter(piece);
    for (auto match = pattern(piece.text, 0); match.begin < match.end; match = pattern(piece.text, match.end)) {
      rewriter.keep(match.begin);
      rewriter.replace(match.end, content);
    }
    take(rewriter.finish());
  };
}

Step prefixing(std::string prefix, std::function<bool(const Piece&)> wants) {
  return [prefix = std::move(prefix), wants = std::move(wants)](const Piece& piece, const PieceSink& take) {
    if (piece.start == Start::continued || !wants(piece)) return take(piece);
    Rewriter rewriter(piece);
    rewriter.replace(0, prefix);
    take(rewriter.finish());
  };
}

Step splitting(Pattern pattern, Matches matches, bool invert) {
  return [pattern = std::move(pattern), matches, invert](const Piece& piece, const PieceSink& take) {
    std::size_t begin = 0;
    std::size_t end = 0;
    bool ends_in_match = false;
    const auto hand_on = [&] {
      if (matches != Matches::removed || !ends_in_match) take(piece.slice(begin, end));
      begin = end;
    };
    const auto extend = [&](std::size_t to, bool is_match) {
      if (to == end) return;
      if (!stay_together(matches, ends_in_match, is_match)) hand_on();
      end = to;
      ends_in_match = is_match;
    };
    while (end < piece.text.size()) {
      const data::ByteRange match = pattern(piece.text, end);
      extend(match.begin, invert);
      extend(match.end, !invert);
    }
    hand_on();
  };
}

}  // namespace troupe::detail::tokenizing
