#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace troupe::detail {

/// The one of `names` that `name` is most easily mistaken for, if any is near: by a slip of the keys, by letter case,
/// or by an ending too many or too few. Dotted names are compared word by word.
std::optional<std::string> nearest_name(std::string_view name, std::span<const std::string> names);

}  // namespace troupe::detail
