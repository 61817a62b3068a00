#pragma once

// A body makes one pixel at a time. These kernels compute what the bodies for images define, in vectors along a row.

#include "backends/cpu/context.hpp"
#include "troupe/ops/detail/bodies/colours.hpp"
#include "troupe/ops/detail/bodies/components.hpp"
#include "troupe/ops/detail/bodies/warp.hpp"
#include "troupe/ops/detail/bodies/windows.hpp"

namespace troupe::cpu {

using namespace detail;

Kernel recolour(const Recolour& body, const Grid& grid, Context& context);
Kernel window_sum(const WindowSum& body, const Grid& grid, Context& context);
Kernel window_extreme(const WindowExtreme& body, const Grid& grid, Context& context);
Kernel window_median(const WindowMedian& body, const Grid& grid, Context& context);
Kernel warp(const Warp& body, const Grid& grid, Context& context);
Kernel label_runs(const LabelRuns& body, const Grid& grid, Context& context);

}  // namespace troupe::cpu

/// As `TROUPE_DISPATCH`, for one of the above.
#define TROUPE_DISPATCH_BODY(name, Body)                              \
  HWY_EXPORT(name);                                                   \
  Kernel name(const Body& body, const Grid& grid, Context& context) { \
    return HWY_DYNAMIC_DISPATCH(name)(body, grid, context);           \
  }
