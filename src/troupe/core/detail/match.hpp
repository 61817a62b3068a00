#pragma once

namespace troupe::detail {

/// Several lambdas as one handler.
template <class... Cases>
struct Match : Cases... {
  using Cases::operator()...;
};

}  // namespace troupe::detail
