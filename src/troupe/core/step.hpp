#pragma once

#include <compare>
#include <cstdint>

namespace troupe {

/// A step's number. Steps count from 1, so it is also how many are done: a fresh model stands at step 0.
struct Step {
  std::int64_t number = 0;

  auto operator<=>(const Step&) const = default;
  Step operator+(std::int64_t steps) const { return {number + steps}; }
  Step operator-(std::int64_t steps) const { return {number - steps}; }
  std::int64_t operator-(Step other) const { return number - other.number; }
  Step& operator++() { return ++number, *this; }
};

}  // namespace troupe
