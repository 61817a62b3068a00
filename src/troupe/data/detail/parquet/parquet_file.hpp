#pragma once

#include <filesystem>

#include "troupe/data/detail/parquet/module.hpp"

namespace troupe::detail {

/// By its name or by its first bytes.
bool is_parquet(const std::filesystem::path& file);

/// The rows of a Parquet file. Every fault is an InputError that names the file.
class ParquetFile {
 public:
  explicit ParquetFile(const std::filesystem::path& file);

  const std::vector<ParquetColumn>& columns() const { return reader_->columns(); }

  /// Hands on the values in these columns, whose numbers rise, for each row. Rows count from 1. Memory stays bounded.
  void read(std::span<const int> columns, const std::function<void(ParquetReader::Row&, std::int64_t)>& take) const;

  /// As in "train.parquet: row 12: ", and then `fault`.
  [[noreturn]] void refuse_row(std::int64_t row, std::string_view fault) const;

 private:
  std::string origin_;
  std::uint64_t limit_ = 0;  ///< Of the bytes that are read, once unpacked.
  std::unique_ptr<ParquetReader> reader_;
};

}  // namespace troupe::detail
