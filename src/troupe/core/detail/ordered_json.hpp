#pragma once

#include "troupe/core/detail/json.hpp"

namespace troupe::detail {

/// Its objects keep their keys in the order of the file, as Python's do. A `Json` sorts them.
using OrderedJson = nlohmann::ordered_json;

/// As `parse_json`. An object may have at most 10,000 keys, since they are searched one by one.
OrderedJson parse_ordered_json(std::string_view text, std::string_view origin, std::int64_t first_line = 1);

/// The member of this name; null if there is none, or if `object` is no object.
const OrderedJson& member(const OrderedJson& object, std::string_view name);

}  // namespace troupe::detail
