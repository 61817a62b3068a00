#include "troupe/core/error.hpp"

#include <fmt/format.h>

namespace troupe::detail {

void broken_invariant(std::string_view claim, std::source_location where) {
  throw Error(fmt::format("a bug in Troupe, at {}:{}: expected that {}", where.file_name(), where.line(), claim));
}

}  // namespace troupe::detail
