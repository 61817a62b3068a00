#pragma once

#include "troupe/data/detail/tables/table.hpp"

namespace troupe::detail::csv {

/// Whether a column's name says that it measures something, as "Age" and "revenue_per_customer" do.
bool is_named_as_measure(std::string_view name);

/// Whether a column's name says that its numbers stand for names, as "product_code" and "zip" do.
bool is_named_as_code(std::string_view name);

/// Whether a column's name says that it identifies rows, as "Id", "order_no" and "PassengerId" do.
bool is_named_as_id(std::string_view name);

/// Whether a column of numbers only counts or identifies the rows. In a file that is sorted by its label, a model would
/// learn the label from it.
bool counts_rows(const Table& table, std::size_t column, std::span<const double> values);

}  // namespace troupe::detail::csv
