#pragma once

// What all rows of a table show before any is held out: the kinds of its columns, and its classes.

#include "troupe/data/detail/tables/schema.hpp"

namespace troupe::detail::csv {

/// What the job says of a column.
enum class Role { unsaid, ignored, categorical, numeric };

/// Throws an InputError with all faults of the table.
Schema survey(const Numbers& numbers, const Conventions& conventions, const data::CsvOptions& options);

/// Only the label, whose faults are reported to the table.
Column survey_label(const Numbers& numbers, const Conventions& conventions, const data::CsvOptions& options,
                    std::span<const Role> roles);

/// By column.
std::vector<Role> roles_in(const Table& table, const data::CsvOptions& options);

constexpr std::string_view no_label = "but each row needs a label; fill it in or remove the row";

}  // namespace troupe::detail::csv
