#pragma once

// What libtroupe_parquet.so offers. Arrow's reader brings dozens of libraries, so it is loaded only for a file that
// needs it. The module knows nothing else of Troupe, and throws a std::exception for any fault.

#include <cstdint>
#include <functional>
#include <memory>
#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <vector>

namespace troupe::detail {

struct ParquetColumn {
  std::string name;
  bool is_nested = false;   ///< Whether it holds lists, structs or maps.
  std::int64_t values = 0;  ///< How many it has in all, by the file's own word.
};

class ParquetReader {
 public:
  /// A value for each column that is read. A struct lacks its fields that are null, and NaN is null. Dates, times and
  /// decimals are strings, as are bytes that are UTF-8; other bytes are a binary value without content.
  using Row = std::vector<nlohmann::ordered_json>;

  virtual ~ParquetReader() = default;

  virtual const std::vector<ParquetColumn>& columns() const = 0;

  /// `columns` are numbers in rising order. `take` also gets about how many bytes the row has.
  virtual void read(std::span<const int> columns, const std::function<void(Row&, std::size_t)>& take) = 0;
};

extern "C" void troupe_open_parquet(const char* file, std::unique_ptr<ParquetReader>& reader);

}  // namespace troupe::detail
