// The compiler vectorises the body itself, once for each instruction set.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/images/colours.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/images/kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

using Way = Recolour::Way;

/// Pixels are dealt in blocks, so that which of them a loop's last, scalar turns round does not depend on the threads.
constexpr Index block = 4096;

template <class T, Way Which>
HWY_FLATTEN void convert_blocks(const Addresses& at, Index pixels, Index begin, Index end) {
  const Index blocks = divide_up(pixels, block);
  for (Index index = begin; index < end; ++index) {
    const Index first = index % blocks * block;
    const T* const from = at.input<T>(0) + (index / blocks * Recolour::channels_in(Which) * pixels) + first;
    T* const to = at.output<T>(0) + (index / blocks * Recolour::channels_out(Which) * pixels) + first;
    const Index count = std::min(block, pixels - first);
#pragma omp simd
    for (Index i = 0; i < count; ++i) Recolour::convert(Which, from + i, to + i, pixels);
  }
}

template <class T>
auto converter(Way way) {
  return std::array{convert_blocks<T, Way::to_gray>, convert_blocks<T, Way::from_gray>, convert_blocks<T, Way::to_hsv>,
                    convert_blocks<T, Way::from_hsv>}[static_cast<int>(way)];
}

}  // namespace

Kernel recolour(const Recolour& body, const Grid& grid, Context& context) {
  const auto convert = body.bytes ? converter<std::uint8_t>(body.way) : converter<float>(body.way);
  return {[=, &context](const Addresses& at) {
    context.parallel(grid.outer * divide_up(body.pixels, block), std::min(block, body.pixels),
                     [&](Index begin, Index end) { convert(at, body.pixels, begin, end); });
  }};
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {
TROUPE_DISPATCH_BODY(recolour, Recolour)
}  // namespace troupe::cpu
#endif
