#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace troupe::detail::csv {

/// What the numbers in messages count: a text's lines, or the rows of a file that has no lines.
enum class Places { lines, rows };

/// What is wrong with one file, gathered so that a single message can tell all of it.
class Faults {
 public:
  explicit Faults(std::string origin, Places places = Places::lines) : origin_(std::move(origin)), places_(places) {}

  /// A fault as in `column "age" `, `holds "12O"` and `, expected a number`. Those that differ only in their line and
  /// their `value` are told once, with a list of the others.
  void add(std::uint32_t line, std::string subject, std::string value = {}, std::string cause = {});

  std::size_t count() const { return count_; }

  /// What a message has before the number of a line, as in "train.csv:".
  std::string before_line() const { return origin_ + (places_ == Places::lines ? ":" : ": row "); }

  /// Throws an InputError with a line for each kind of fault, in the order of the file.
  [[noreturn]] void refuse() const;

 private:
  struct Kind {
    std::uint32_t line = 0;
    std::string subject;
    std::string value;
    std::string cause;
    std::vector<std::string> others;  ///< The first few.
    std::size_t count = 1;
  };

  std::string origin_;
  Places places_;
  std::vector<Kind> kinds_;
  std::size_t count_ = 0;
  std::size_t untold_ = 0;
};

}  // namespace troupe::detail::csv
