#pragma once

#include <span>
#include <string>

#include "troupe/data/detail/tables/records.hpp"

namespace troupe::detail::csv {

constexpr std::size_t longest_name = 1024;

/// The row that names the columns. It tells the separator too, and what stands above it is a title.
struct Header {
  Fields names;
  Records below;
  std::size_t matches = 0;  ///< How many of the wanted names it has.
  std::size_t rows_above = 0;
};

/// Of the first rows, under any separator, the one that has the most of the `wanted` names.
Header find_header(std::string_view text, std::span<const std::string> wanted);

}  // namespace troupe::detail::csv
