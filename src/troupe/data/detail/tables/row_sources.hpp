#pragma once

#include "troupe/data/detail/split.hpp"
#include "troupe/data/detail/tables/schema.hpp"
#include "troupe/data/detail/tables/table.hpp"

namespace troupe::detail::csv {

/// The same samples, whose `source` is their place in the table and the start of their inputs as they stand there. They
/// are its `rows`, or all if that is null.
std::shared_ptr<const data::Dataset> with_row_sources(std::shared_ptr<const data::Dataset> samples, const Table& table,
                                                      const Schema& schema, const Selection* rows);

}  // namespace troupe::detail::csv
