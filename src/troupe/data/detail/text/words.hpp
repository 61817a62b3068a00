#pragma once

// The classes of characters by which a tokenizer cuts text.

#include <memory>
#include <string>
#include <string_view>

namespace troupe::detail {

/// Finds GPT-2's words: a run of letters, of digits or of other signs, with a space before it. For one thread.
class WordFinder {
 public:
  WordFinder();
  ~WordFinder();

  /// Of the first word of `text`, which is UTF-8 and not empty.
  std::size_t word_length(std::string_view text);

 private:
  struct Match;
  std::unique_ptr<Match> match_;
};

/// Of the UTF-8 that `text` begins with.
std::size_t valid_length(std::string_view text);

/// Of the run of digits, or of other characters, that `text` begins with. It is UTF-8 and not empty.
std::size_t run_length(std::string_view text, bool digits_one_by_one);

/// In bytes.
std::size_t leading_space(std::string_view text);
std::size_t trailing_space(std::string_view text);

/// The versions of Unicode that all this follows.
std::string unicode_versions();

}  // namespace troupe::detail
