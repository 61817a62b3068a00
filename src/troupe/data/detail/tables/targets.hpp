#pragma once

#include "troupe/data/detail/tables/schema.hpp"

namespace troupe::detail::csv {

/// The label and the weight of each row of a table, which are written as `data::Signature` lays a target out.
class Targets {
 public:
  /// Zeros, for rows whose labels are not known.
  Targets(const Schema& schema, std::size_t rows);

  /// Faults are reported to the table. A message says that an unknown label "is not a class of" `source_of_classes`.
  Targets(const Numbers& numbers, const Schema& schema, std::string_view source_of_classes);

  std::size_t rows() const { return rows_; }
  const TensorType& type() const { return type_; }
  const std::vector<std::string>& notes() const { return notes_; }
  void write(std::size_t row, std::span<std::byte> target) const;

  /// The classes that a row has; none if the label is a number.
  std::span<const std::uint32_t> classes_of(std::size_t row) const;

  /// How many of these rows have each class.
  std::vector<std::int64_t> count_classes(std::span<const std::size_t> rows) const;

  /// Divides the weights by their mean in training.
  void scale_weights(double mean);

  /// Each row's class or number.
  std::span<const std::byte> values() const { return std::as_bytes(std::span(values_)); }
  std::uint64_t fingerprint(std::uint64_t seed) const;

 private:
  void read_numbers(const Numbers& numbers, const Label& label);
  void read_names(const Table& table, const Schema& schema, std::string_view source_of_classes);
  void read_columns(const Table& table, const Schema& schema);

  std::size_t rows_;
  std::size_t classes_;
  TensorType type_;
  std::vector<std::uint32_t> values_;  ///< Classes, or the bits of floats.
  std::vector<std::size_t> starts_;    ///< Of each row's classes and of the end, if a row may have several.
  std::vector<double> weights_;        ///< Empty if rows have none.
  std::vector<std::string> notes_;
};

/// By row. Those that are missing or negative are reported to the table.
std::span<const double> read_weights(const Numbers& numbers, std::string_view column_name);

}  // namespace troupe::detail::csv
