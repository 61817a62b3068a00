#pragma once

// What all rows of a table show before any is held out: the kinds of its columns, and its classes.

#include "troupe/data/detail/tables/schema.hpp"

namespace troupe::detail::csv {

/// What the job says of a column.
enum class Role { unsaid, ignored, categorical, numeric };

/// Throws an InputError with all faults of the table. `text` names the columns of text, if those are the input.
Schema survey(const Numbers& numbers, const data::CsvOptions& options, std::optional<TextColumn> text);

/// Only the label, whose faults are reported to the table.
Label survey_label(const Numbers& numbers, const data::CsvOptions& options, std::span<const Role> roles);

/// Gives the columns the names that the header has, and reports those that hold no text.
TextColumn survey_text(const Table& table, TextColumn text);

/// The columns that the job gives as the label.
std::vector<std::string> label_columns(const data::CsvOptions& options);

/// Reports a column that the job has named for two purposes which rule each other out.
void check_purposes(const Table& table, const data::CsvOptions& options, std::span<const std::string> texts);

/// By column.
std::vector<Role> roles_in(const Table& table, const data::CsvOptions& options);

constexpr std::string_view no_label = "but each row needs a label; fill it in or remove the row";

}  // namespace troupe::detail::csv
