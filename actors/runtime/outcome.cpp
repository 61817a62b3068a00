#include "actors/runtime/outcome.hpp"

#include <algorithm>
#include <array>

#include "troupe/core/error.hpp"

namespace troupe::actors {
namespace {

// In the order of Outcome::Code. Only a worker is ever outdated, so only its agent sees the last.
constexpr std::array exit_statuses{0, 1, 2, 75, 76};

}  // namespace

Outcome Outcome::of(const std::exception& error) {
  return {dynamic_cast<const InputError*>(&error) != nullptr ? Code::bad_input : Code::failed, error.what()};
}

Outcome::Code Outcome::code_of(int exit_status) {
  const auto* const found = std::ranges::find(exit_statuses, exit_status);
  return found == exit_statuses.end() ? Code::failed : static_cast<Code>(found - exit_statuses.begin());
}

int Outcome::exit_status() const { return exit_statuses.at(static_cast<std::size_t>(code)); }

}  // namespace troupe::actors
