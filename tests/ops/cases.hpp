#pragma once

#include <functional>
#include <optional>

#include "troupe/nn/module.hpp"

namespace troupe::testing {

using Inputs = std::vector<Tensor>;

struct Case {
  std::function<Tensor(const Inputs&)> formula;
  nn::Module model;                      ///< Holds the formula's parameters, if it has any.
  std::optional<double> bf16_tolerance;  ///< In place of that for a single op.
};

using Cases = std::map<std::string, Case>;

/// Each has the cases of the script of that name in tests/reference.
Cases ops_cases();
Cases functions_cases();
Cases layers_cases();

}  // namespace troupe::testing
