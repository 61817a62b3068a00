#pragma once

// What a whole column means: numbers, dates or names.

#include <optional>
#include <set>
#include <unordered_map>

#include "troupe/data/detail/csv/table.hpp"

namespace troupe::detail::csv {

enum class Kind { number, date, category };

/// What the job says of how values are written.
struct Conventions {
  std::vector<std::string> missing;  ///< Folded.
  std::optional<char> decimal;

  bool is_missing(std::string_view cell) const;
};

/// The job's own files are bound by its decimal mark, and its keys can settle their faults. A later file may have been
/// saved by anyone.
enum class Source { job, later };

/// What most of a column's values are or resemble; nothing if it has none. A stray value is left for `Numbers` to
/// refuse.
std::optional<Kind> kind_of(const Table& table, std::size_t column, const Conventions& conventions);

/// Refuses a last row that begins with a word such as "Total", unless that stands in the column above too, or the
/// column is the `text`.
void refuse_totals(const Table& table, std::string_view text);

/// Reads columns of numbers or dates, in which NaN stands for a missing value.
class Numbers {
 public:
  Numbers(const Table& table, const Conventions& conventions, Source source)
      : table_(table), conventions_(conventions), source_(source) {}

  std::vector<double> read(std::size_t column, Kind kind) const;

 private:
  char decimal_mark(std::size_t column) const;
  std::optional<char> common_mark() const;
  [[noreturn]] void refuse(std::size_t row, std::size_t column, Kind kind, char mark) const;

  const Table& table_;
  const Conventions& conventions_;
  Source source_;
  mutable std::optional<std::set<char>> marks_;  ///< Those that columns show, once one has been in doubt.
};

/// What two spellings of one category have in common, be they "Yes" and "YES.", or "1" and "1.0".
std::string loose_key(std::string_view name);

/// Numbered categories or classes.
class Names {
 public:
  Names() = default;
  explicit Names(std::vector<std::string> names);

  /// Numbers them in the order of their values if they are numbers, and else of their letters.
  static Names sorted(std::vector<std::string> names);

  const std::vector<std::string>& all() const { return names_; }

  /// The number of the name that is spelt so, or else of the only one with this loose key.
  std::optional<std::int32_t> find(std::string_view cell) const;

 private:
  std::vector<std::string> names_;
  std::unordered_map<std::string, std::int32_t> exact_;
  std::unordered_map<std::string, std::optional<std::int32_t>> loose_;
};

}  // namespace troupe::detail::csv
