#pragma once

#include <map>
#include <set>

#include "troupe/data/detail/tables/columns.hpp"

namespace troupe::detail::csv {

/// The job's own files are bound by its keys, which can settle their faults. A later file may have been saved by
/// anyone.
enum class Source { job, later };

/// How a column is written, which a later file may leave in doubt.
struct Notation {
  std::string unit;
  std::optional<DateOrder> order;
};

struct Values {
  std::vector<double> numbers;  ///< By row. NaN stands for a missing value, and 0 for one that has been reported.
  Notation notation;
};

class Numbers;

/// For a file that is read in parts. Once a part has been read in one way, the later ones are read so too.
struct OtherParts {
  /// Calls a function with each part of the file, until it returns true. It is for a part that leaves doubt.
  std::function<void(const std::function<bool(const Numbers&)>&)> search;

  std::map<std::size_t, char> marks;  ///< By column.
  std::map<std::size_t, DateOrder> orders;
};

/// Reads a table's columns of numbers or dates, each once, and reports their faults to it.
class Numbers {
 public:
  Numbers(const Table& table, Conventions conventions, Source source, OtherParts* others = nullptr)
      : table_(table), conventions_(std::move(conventions)), source_(source), others_(others) {}

  const Table& table() const { return table_; }
  const Conventions& conventions() const { return conventions_; }

  /// `usual` is the notation of the training file.
  const Values& read(std::size_t column, Kind kind, const Notation& usual = {}) const;

 private:
  Values read_amounts(std::size_t column, const std::string& usual_unit) const;
  char decimal_mark(std::size_t column) const;
  std::optional<char> needed_mark(std::size_t column) const;
  std::set<char> shown_marks() const;
  std::optional<char> shown_mark(std::size_t column, bool plain_only) const;
  std::optional<char> common_mark() const;
  void report_number(std::size_t row, std::size_t column, char mark) const;

  Values read_dates(std::size_t column, std::optional<DateOrder> usual) const;
  std::optional<DateOrder> date_order(std::size_t column, std::span<const std::size_t> rows,
                                      std::optional<DateOrder> usual) const;
  std::optional<DateOrder> order_in_other_parts(std::size_t column, std::optional<DateOrder> usual) const;
  std::optional<DateOrder> common_order() const;

  std::string_view advice() const;

  const Table& table_;
  Conventions conventions_;
  Source source_;
  OtherParts* others_;
  mutable std::map<std::size_t, Values> values_;

  // Those that columns show, once one has been in doubt.
  mutable std::optional<std::set<char>> marks_;
  mutable std::optional<std::set<DateOrder>> orders_;
};

}  // namespace troupe::detail::csv
