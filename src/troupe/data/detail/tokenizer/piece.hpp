#pragma once

// Text on its way through a tokenizer, which knows where each of its bytes has come from.

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace troupe::detail::tokenizing {

/// What lies before a piece. Steps that put something in front of a text ask this.
enum class Start {
  of_text,
  of_piece,
  continued,  ///< The piece began in an earlier passage, and has had its prefix.
};

struct Piece {
  std::string_view text;
  std::span<const std::size_t> origins;  ///< In the first text, of each byte and of the end. Empty if nobody asks.
  Start start = Start::of_text;

  Piece slice(std::size_t begin, std::size_t end) const {
    return {text.substr(begin, end - begin), origins.empty() ? origins : origins.subspan(begin, end - begin + 1),
            begin == 0 ? start : Start::of_piece};
  }
};

/// Makes a new piece by going through an old one from its start.
class Rewriter {
 public:
  explicit Rewriter(const Piece& old) : old_(old) { text_.reserve(old.text.size()); }

  /// Copies the old text up to this place.
  void keep(std::size_t end) {
    text_ += old_.text.substr(done_, end - done_);
    if (!old_.origins.empty()) origins_.insert(origins_.end(), &old_.origins[done_], &old_.origins[end]);
    done_ = end;
  }

  /// Puts `text` for the old text up to this place.
  void replace(std::size_t end, std::string_view text) {
    text_ += text;
    if (!old_.origins.empty()) origins_.resize(text_.size(), old_.origins[done_]);
    done_ = end;
  }

  /// Keeps the rest. The result lives as long as this object.
  Piece finish() {
    keep(old_.text.size());
    if (!old_.origins.empty()) origins_.push_back(old_.origins.back());
    return {text_, origins_, old_.start};
  }

 private:
  Piece old_;
  std::size_t done_ = 0;
  std::string text_;
  std::vector<std::size_t> origins_;
};

}  // namespace troupe::detail::tokenizing
