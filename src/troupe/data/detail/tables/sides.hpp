#pragma once

// Which rows of a table are trained on: by class, by group or by time, and never a copy of one that is evaluated on.

#include "troupe/data/detail/tables/copies.hpp"
#include "troupe/data/detail/tables/targets.hpp"

namespace troupe::detail::csv {

/// Holds out about `fraction` of the rows, in the way that the options ask for.
Split hold_out_rows(const Copies& copies, const Targets& targets, const data::CsvOptions& options, double fraction);

/// Leaves out the rows that `valid` has too, and those of its groups.
Split leave_out_rows(const Copies& copies, const Numbers& valid, const data::CsvOptions& options);

}  // namespace troupe::detail::csv
