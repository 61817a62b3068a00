// Highway's vectors with the operators of plain arithmetic, so that a kernel reads like its formula. Like every Highway
// header it is included once for each instruction set, after <hwy/foreach_target.h>.

#if defined(TROUPE_LANES_INCLUDED) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_LANES_INCLUDED
#undef TROUPE_LANES_INCLUDED
#else
#define TROUPE_LANES_INCLUDED
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "backends/cpu/kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using BFloat16 = hwy::bfloat16_t;
using Index = std::int64_t;

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr hn::ScalableTag<float> float_tag;
constexpr hn::ScalableTag<std::int32_t> int_tag;
constexpr Index lanes = hn::MaxLanes(float_tag);

template <class T>
struct Lanes {
  hn::Vec<hn::ScalableTag<T>> raw;

  Lanes() = default;
  HWY_INLINE Lanes(decltype(raw) raw) : raw(raw) {}
  HWY_INLINE Lanes(T value) : raw(hn::Set(hn::ScalableTag<T>(), value)) {}
};

template <class T>
struct Mask {
  hn::Mask<hn::ScalableTag<T>> raw;
};

using Floats = Lanes<float>;
using Ints = Lanes<std::int32_t>;

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses)
#define TROUPE_ARITHMETIC(T)                                                                                         \
  HWY_INLINE Lanes<T> operator-(Lanes<T> a) { return hn::Neg(a.raw); }                                               \
  HWY_INLINE Lanes<T> operator+(Lanes<T> a, Lanes<T> b) { return hn::Add(a.raw, b.raw); }                            \
  HWY_INLINE Lanes<T> operator-(Lanes<T> a, Lanes<T> b) { return hn::Sub(a.raw, b.raw); }                            \
  HWY_INLINE Lanes<T> operator*(Lanes<T> a, Lanes<T> b) { return hn::Mul(a.raw, b.raw); }                            \
  HWY_INLINE Mask<T> operator==(Lanes<T> a, Lanes<T> b) { return {hn::Eq(a.raw, b.raw)}; }                           \
  HWY_INLINE Mask<T> operator!=(Lanes<T> a, Lanes<T> b) { return {hn::Not(hn::Eq(a.raw, b.raw))}; }                  \
  HWY_INLINE Mask<T> operator<(Lanes<T> a, Lanes<T> b) { return {hn::Lt(a.raw, b.raw)}; }                            \
  HWY_INLINE Mask<T> operator<=(Lanes<T> a, Lanes<T> b) { return {hn::Le(a.raw, b.raw)}; }                           \
  HWY_INLINE Mask<T> operator>(Lanes<T> a, Lanes<T> b) { return b < a; }                                             \
  HWY_INLINE Mask<T> operator>=(Lanes<T> a, Lanes<T> b) { return b <= a; }                                           \
  HWY_INLINE Mask<T> operator|(Mask<T> a, Mask<T> b) { return {hn::Or(a.raw, b.raw)}; }                              \
  HWY_INLINE Lanes<T> select(Mask<T> mask, Lanes<T> a, Lanes<T> b) { return hn::IfThenElse(mask.raw, a.raw, b.raw); } \
  HWY_INLINE Lanes<T> abs(Lanes<T> a) { return hn::Abs(a.raw); }
TROUPE_ARITHMETIC(float)
TROUPE_ARITHMETIC(std::int32_t)
#undef TROUPE_ARITHMETIC
// NOLINTEND(bugprone-macro-parentheses)
// clang-format on

HWY_INLINE Floats operator/(Floats a, Floats b) { return hn::Div(a.raw, b.raw); }
HWY_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return hn::MulAdd(a.raw, b.raw, c.raw); }
HWY_INLINE Floats sqrt(Floats a) { return hn::Sqrt(a.raw); }
HWY_INLINE Floats larger(Floats a, Floats b) { return hn::Max(a.raw, b.raw); }
HWY_INLINE float sum_of(Floats a) { return hn::ReduceSum(float_tag, a.raw); }
HWY_INLINE float largest_of(Floats a) { return hn::ReduceMax(float_tag, a.raw); }
HWY_INLINE Floats to_floats(Ints a) { return hn::ConvertTo(float_tag, a.raw); }
HWY_INLINE Ints to_ints(Floats a) { return hn::ConvertTo(int_tag, a.raw); }

/// The first lanes, as many as `count`.
HWY_INLINE Mask<float> first(Index count) { return {hn::FirstN(float_tag, std::clamp<Index>(count, 0, lanes))}; }

// Highway's functions hold for a range of finite arguments; these hold for all.

HWY_INLINE Floats exp(Floats a) {
  const Floats inside = hn::Exp(float_tag, select(a < -104, -104, select(a > 89, 89, a)).raw);
  return select(a != a, a, select(a > 88.72284F, infinity, inside));
}

HWY_INLINE Floats expm1(Floats a) { return select(abs(a) < 1, hn::Expm1(float_tag, a.raw), exp(a) - 1); }

HWY_INLINE Floats log(Floats a) {
  const Floats outside = select(a == 0, -infinity, select(a < 0, std::numeric_limits<float>::quiet_NaN(), a));
  return select((a <= 0) | (a == infinity) | (a != a), outside, hn::Log(float_tag, a.raw));
}

/// A ratio of polynomials, fitted for the least largest relative error up to 9, from where tanh rounds to 1: within
/// 4e-7.
HWY_INLINE Floats tanh(Floats a) {
  const Floats x = abs(a);
  const Floats s = x * x;
  const auto polynomial = [](Floats s, float c1, float c2, float c3, float c4) HWY_ATTR {
    return multiply_add(multiply_add(multiply_add(multiply_add(c4, s, c3), s, c2), s, c1), s, 1);
  };
  const Floats y = x * polynomial(s, 0.133839801F, 0.00349899614F, 2.06612658e-5F, 1.34198261e-8F) /
                   polynomial(s, 0.46717301F, 0.0258902069F, 0.000329103874F, 7.80473101e-7F);
  return hn::CopySignToAbs(select((y > 1) | (x >= 9), 1, y).raw, a.raw);
}

/// Taylor's series near 0, and formula 7.1.26 of Abramowitz and Stegun beyond: within 4e-7.
HWY_INLINE Floats erf(Floats a) {
  const Floats s = a * a;
  const Floats near =
      a * 1.12837917F * (1 + s * (-1.F / 3 + s * (1.F / 10 + s * (-1.F / 42 + s * (1.F / 216 - s * (1.F / 1320))))));
  const Floats t = 1 / (1 + 0.3275911F * abs(a));
  const Floats rest =
      t * (0.254829592F + t * (-0.284496736F + t * (1.421413741F + t * (-1.453152027F + t * 1.061405429F))));
  return select(abs(a) < 0.5F, near, hn::CopySign((1 - rest * exp(-s)).raw, a.raw));
}

// Loads and stores touch no more than `count` elements, and a load fills the other lanes with zeros. So a loop needs no
// second form for its last turn.

template <class T>
HWY_INLINE auto load_as_is(const T* from, Index count) {
  const hn::Rebind<T, decltype(float_tag)> tag;
  return count >= lanes ? hn::LoadU(tag, from) : hn::LoadN(tag, from, count);
}

template <class T, class Vector>
HWY_INLINE void store_as_is(Vector values, T* to, Index count) {
  const hn::Rebind<T, decltype(float_tag)> tag;
  count >= lanes ? hn::StoreU(values, tag, to) : hn::StoreN(values, tag, to, count);
}

HWY_INLINE Floats load(const float* from, Index count = lanes) { return load_as_is(from, count); }
HWY_INLINE Floats load(const BFloat16* from, Index count = lanes) {
  return hn::PromoteTo(float_tag, load_as_is(from, count));
}
HWY_INLINE Ints load(const std::int32_t* from, Index count = lanes) { return load_as_is(from, count); }
HWY_INLINE Ints load(const std::uint8_t* from, Index count = lanes) {
  return hn::PromoteTo(int_tag, load_as_is(from, count));
}

HWY_INLINE auto narrowed(Floats a) { return hn::DemoteTo(hn::Rebind<BFloat16, decltype(float_tag)>(), a.raw); }
HWY_INLINE Floats rounded_to_bf16(Floats a) { return hn::PromoteTo(float_tag, narrowed(a)); }

HWY_INLINE void store(Floats a, float* to, Index count = lanes) { store_as_is(a.raw, to, count); }
HWY_INLINE void store(Floats a, BFloat16* to, Index count = lanes) { store_as_is(narrowed(a), to, count); }
HWY_INLINE void store(Ints a, std::int32_t* to, Index count = lanes) { store_as_is(a.raw, to, count); }
HWY_INLINE void store(Ints a, std::uint8_t* to, Index count = lanes) {
  store_as_is(hn::DemoteTo(hn::Rebind<std::uint8_t, decltype(float_tag)>(), a.raw), to, count);
}

/// One element as a float, or back.
template <class To, class From>
HWY_INLINE To convert(From value) {
  return hwy::ConvertScalarTo<To>(value);
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#ifndef TROUPE_DISPATCH
/// Defines the kernel maker `name` as the one in the namespace of the best instruction set that this CPU has.
#define TROUPE_DISPATCH(name, Op)                                         \
  HWY_EXPORT(name);                                                       \
  Kernel name(const Op& op, const Operands& operands, Context& context) { \
    return HWY_DYNAMIC_DISPATCH(name)(op, operands, context);             \
  }

/// Calls the function template `name` for the floating-point type of the first input.
#define TROUPE_FOR_FLOAT_TYPE(name) \
  (operands.inputs[0].dtype == DType::f32 ? name<float>(op, operands, context) : name<BFloat16>(op, operands, context))
#endif

#endif
