#pragma once

#include "troupe/ops/detail/bodies/blocks.hpp"
#include "troupe/ops/detail/bodies/codes.hpp"
#include "troupe/ops/detail/bodies/colours.hpp"
#include "troupe/ops/detail/bodies/components.hpp"
#include "troupe/ops/detail/bodies/ctc.hpp"
#include "troupe/ops/detail/bodies/digits.hpp"
#include "troupe/ops/detail/bodies/indexing.hpp"
#include "troupe/ops/detail/bodies/packing.hpp"
#include "troupe/ops/detail/bodies/polygamma.hpp"
#include "troupe/ops/detail/bodies/sorting.hpp"
#include "troupe/ops/detail/bodies/suppression.hpp"
#include "troupe/ops/detail/bodies/warp.hpp"
#include "troupe/ops/detail/bodies/windows.hpp"

namespace troupe::detail {

template <class... Bodies>
struct BodyList {
  /// The kernel that `make` returns for the op's body, which it is given with its own type.
  template <class Make>
  static Kernel visit(const Indexed& op, const Make& make) {
    Kernel kernel;
    const auto take = [&](const auto* body) {
      if (body != nullptr) kernel = make(*body);
    };
    (take(std::any_cast<Bodies>(&op.body)), ...);
    ensure(kernel.run != nullptr, "every body is listed");
    return kernel;
  }
};

using AllBodies =
    BodyList<Gather<std::uint8_t>, Gather<std::uint16_t>, Gather<std::uint32_t>, Scatter<float>, Scatter<std::uint32_t>,
             Scan<float, double>, Scan<std::uint32_t, std::uint32_t>, Resample, SortRuns, MergeRuns, Polygamma,
             CtcPaths, CtcSlopes, Encode, DecodeIntegers<8>, DecodeIntegers<4>, DecodeIntegers<2>, DecodeFloats,
             ToDigits, FromDigits<false>, FromDigits<true>, PutRows<std::uint16_t>, PutRows<std::uint32_t>, Pack,
             Unpack<4, float>, Unpack<4, std::uint16_t>, Unpack<8, float>, Unpack<8, std::uint16_t>, Dequantize,
             SpaceToDepth, SumPicks, Recolour, WindowSum, WindowExtreme, WindowMedian, WindowSource, Warp, WarpSources,
             LinkRuns, JoinRows, FindRoots, MeasureLabels<false>, MeasureLabels<true>, DescribeLabels, FindRivals,
             KeepBoxes>;

}  // namespace troupe::detail
