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

  /// The columns that another table needs, with the label.
  std::vector<std::string> names() const;

  Split hold_out(double fraction) const;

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
