#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace troupe::detail {

/// Which items share each row.
struct Packing {
  std::vector<std::int64_t> items;      ///< Their numbers, row after row.
  std::vector<std::int64_t> begins{0};  ///< Of each row in `items`, and then the end.

  std::int64_t rows() const { return std::ssize(begins) - 1; }

  std::span<const std::int64_t> row(std::int64_t number) const {
    return std::span(items).subspan(begins[number], begins[number + 1] - begins[number]);
  }
};

/// A row for each item, in their order.
Packing one_in_each_row(std::int64_t items);

/// Puts items of these sizes, none above `capacity`, into few rows. The result follows from the arguments alone.
Packing pack_best_fit(std::span<const std::int64_t> sizes, std::int64_t capacity);

}  // namespace troupe::detail
