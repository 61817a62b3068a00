// The rest of the functions that the formulas of functions.def call, under CUDA's names. The rare ones are computed a
// lane at a time, mostly by the C library, which is exact over their whole range and costs no time to compile.

#if defined(TROUPE_SPECIAL_INCLUDED) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_SPECIAL_INCLUDED
#undef TROUPE_SPECIAL_INCLUDED
#else
#define TROUPE_SPECIAL_INCLUDED
#endif

#include <numbers>

#include "backends/cpu/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {

HWY_INLINE Floats floor(Floats a) { return hn::Floor(a.raw); }
HWY_INLINE Floats ceil(Floats a) { return hn::Ceil(a.raw); }
HWY_INLINE Floats rint(Floats a) { return hn::Round(a.raw); }
HWY_INLINE Floats trunc(Floats a) { return hn::Trunc(a.raw); }

/// The quotient undoes the rounding of 1 + a.
HWY_INLINE Floats log1p(Floats a) {
  const Floats sum = 1 + a;
  return select((sum == 1) | (a == infinity), a, log(sum) * (a / (sum - 1)));
}

/// Winitzki's approximation, refined by Newton's method.
inline float inverse_erf(float y) {
  if (!(std::abs(y) < 1)) return std::abs(y) == 1 ? y * infinity : NAN;
  const double logarithm = std::log1p(-double{y} * y);
  const double middle = (2 / (std::numbers::pi * 0.147)) + (logarithm / 2);
  double x = std::copysign(std::sqrt(std::max(0., std::sqrt((middle * middle) - (logarithm / 0.147)) - middle)), y);
  for (int i = 0; i < 3; ++i) x -= (std::erf(x) - y) * std::exp(x * x) / (2 * std::numbers::inv_sqrtpi);
  return static_cast<float>(x);
}

/// The modified Bessel function of the order 0 or 1 by its power series, whose terms have one sign.
template <int Order>
float bessel_i(float x) {
  const double half = std::clamp(x, -100.F, 100.F) / 2.;  // Beyond, it overflows anyway.
  double term = Order == 0 ? 1 : half;
  double sum = term;
  for (int k = 1; std::abs(term) > 1e-9 * std::abs(sum); ++k) sum += term *= half * half / (k * (k + Order));
  return Order == 0 && std::isnan(x) ? x : static_cast<float>(sum);
}

/// Unlike `lgamma`, it writes to no global variable.
inline float log_gamma(float x) {
  int sign = 0;
  return lgammaf_r(x, &sign);
}

/// `function` takes one argument or two.
template <class Function>
HWY_NOINLINE Floats by_lane(Function* function, Floats a, Floats b = 0) {
  std::array<float, lanes> first;
  std::array<float, lanes> second;
  store(a, first.data());
  store(b, second.data());
  for (Index i = 0; i < lanes; ++i) {
    if constexpr (std::is_invocable_v<Function, float>) {
      first[i] = function(first[i]);
    } else {
      first[i] = function(first[i], second[i]);
    }
  }
  return load(first.data());
}

HWY_INLINE Floats pow(Floats a, Floats b) { return by_lane(powf, a, b); }
HWY_INLINE Floats atan2(Floats a, Floats b) { return by_lane(atan2f, a, b); }

#define TROUPE_BY_LANE(name, function) \
  HWY_INLINE Floats name(Floats a) { return by_lane(function, a); }
TROUPE_BY_LANE(exp2, exp2f)
TROUPE_BY_LANE(log2, log2f)
TROUPE_BY_LANE(log10, log10f)
TROUPE_BY_LANE(sin, sinf)
TROUPE_BY_LANE(cos, cosf)
TROUPE_BY_LANE(tan, tanf)
TROUPE_BY_LANE(asin, asinf)
TROUPE_BY_LANE(acos, acosf)
TROUPE_BY_LANE(atan, atanf)
TROUPE_BY_LANE(sinh, sinhf)
TROUPE_BY_LANE(cosh, coshf)
TROUPE_BY_LANE(asinh, asinhf)
TROUPE_BY_LANE(acosh, acoshf)
TROUPE_BY_LANE(atanh, atanhf)
TROUPE_BY_LANE(erfc, erfcf)
TROUPE_BY_LANE(erfinv, inverse_erf)
TROUPE_BY_LANE(lgamma, log_gamma)
TROUPE_BY_LANE(cyl_bessel_i0, bessel_i<0>)
TROUPE_BY_LANE(cyl_bessel_i1, bessel_i<1>)
#undef TROUPE_BY_LANE

/// The bits of `a`, each flipped by the one that lies `by` places above it.
HWY_INLINE Ints xor_shift(Ints a, int by) {
  const hn::RebindToUnsigned<decltype(int_tag)> tag;
  return hn::Xor(a.raw, hn::BitCast(int_tag, hn::ShiftRightSame(hn::BitCast(tag, a.raw), by)));
}

/// The bf16 in the upper half of the bits of `a`, once `carry` is added to them.
HWY_INLINE Floats upper_half(Floats a, std::int32_t carry) {
  return hn::BitCast(float_tag, hn::And(hn::Add(hn::BitCast(int_tag, a.raw), Ints(carry).raw), Ints(~0xffff).raw));
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
