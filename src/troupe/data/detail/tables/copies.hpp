#pragma once

#include "troupe/data/detail/split.hpp"
#include "troupe/data/detail/tables/schema.hpp"

namespace troupe::detail::csv {

/// Splits a table so that no row is evaluated on whose copy is trained on. Rows are copies if they give the model the
/// same, whatever their ids, labels, letter case and spacing.
class Copies {
 public:
  /// It needs only a survey. The arguments must outlive it.
  Copies(const Numbers& numbers, const Schema& schema);

  const Numbers& numbers() const { return numbers_; }

  /// The columns that another table needs, with the label.
  std::vector<std::string> names() const;

  /// `classes` has one for each row.
  Split hold_out(std::span<const std::int64_t> classes, double fraction) const;

  /// Holds out the rows that another rule has chosen, and leaves their copies out of training.
  Split split_at(const std::vector<bool>& is_held, std::string note) const;

  /// Leaves out what `valid` has too. Throws an InputError if that is the same table.
  Split leave_out(const Numbers& valid) const;

 private:
  std::vector<std::uint64_t> contents_of(const Numbers& numbers) const;

  const Numbers& numbers_;
  const Schema& schema_;
  std::vector<const Column*> columns_;   ///< Those that vary, and are no ids.
  std::vector<std::uint64_t> contents_;  ///< A digest of each row.
  bool are_natural_ = false;             ///< Whether equal rows are no copies, but all that the columns allow.
};

}  // namespace troupe::detail::csv
