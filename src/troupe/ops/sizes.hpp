#pragma once

#include <initializer_list>

#include "troupe/core/shape.hpp"

namespace troupe {

/// A setting of the spatial dimensions: one number for all of them, as in `2`, or one for each, as in `{2, 1}`.
struct Sizes {
  Shape values;

  Sizes(std::int64_t all) : values{all} {}
  Sizes(std::initializer_list<std::int64_t> each) : values(each) {}
  Sizes(Shape each) : values(std::move(each)) {}
};

}  // namespace troupe
