#pragma once

// Functions of each element, with PyTorch's names, broadcasting and promotion. functions.def lists them.

#include <concepts>
#include <type_traits>

#include "troupe/graph/tensor.hpp"

namespace troupe {

/// An argument that may be a tensor or a plain number. Within bools, integers or floats, a number never widens a
/// tensor, nor a scalar tensor one that has dimensions.
struct TensorOrNumber {
  Tensor tensor;
  double number = 0;
  bool is_number = false;
  DType number_type = DType::f32;  ///< bool, i32 or f32.

  /// A tensor, or a parameter.
  template <std::convertible_to<Tensor> T>
  TensorOrNumber(const T& tensor) : tensor(tensor) {}

  template <class T>
    requires std::is_arithmetic_v<T>
  TensorOrNumber(T number)
      : number(static_cast<double>(number)),
        is_number(true),
        number_type(std::is_same_v<T, bool> ? DType::boolean
                    : std::is_integral_v<T> ? DType::i32
                                            : DType::f32) {}
};

#define TROUPE_DECLARE_unary(name) Tensor name(const Tensor& a);
#define TROUPE_DECLARE_binary(name) Tensor name(const TensorOrNumber& a, const TensorOrNumber& b);
#define TROUPE_DECLARE_comparison(name) TROUPE_DECLARE_binary(name)
#define TROUPE_DECLARE_inner2(name)
#define TROUPE_DECLARE_inner3(name)
#define TROUPE_FUNCTION(name, form, ...) TROUPE_DECLARE_##form(name)
#include "troupe/ops/functions.def"
#undef TROUPE_DECLARE_unary
#undef TROUPE_DECLARE_binary
#undef TROUPE_DECLARE_comparison
#undef TROUPE_DECLARE_inner2
#undef TROUPE_DECLARE_inner3

/// `a` where the bool `condition` holds, else `b`.
Tensor where(const Tensor& condition, const TensorOrNumber& a, const TensorOrNumber& b);

/// The values as another dtype. Floats are cut towards zero to become integers.
Tensor cast(const Tensor& x, DType dtype);

/// a to the power of b. The result is an integer only for an integer tensor and a plain integer b that is not negative.
Tensor pow(const TensorOrNumber& a, const TensorOrNumber& b);

/// x, kept within bounds. Where they cross, `high` wins.
Tensor clamp(const Tensor& x, const TensorOrNumber& low, const TensorOrNumber& high);
Tensor clamp_min(const Tensor& x, const TensorOrNumber& low);
Tensor clamp_max(const Tensor& x, const TensorOrNumber& high);

/// The logit of x, kept within [eps, 1 - eps].
Tensor logit(const Tensor& x, double eps);

/// The first derivative of lgamma, and the derivative of that of an order from 0 to 100.
Tensor digamma(const Tensor& x);
Tensor polygamma(int order, const Tensor& x);

/// The logarithm of the multivariate gamma function, for x above (dimensions - 1) / 2.
Tensor multigammaln(const Tensor& x, int dimensions);

/// A tensor like x that holds one value.
Tensor fill(const Tensor& x, double value);

Tensor logical_not(const Tensor& x);
Tensor logical_xor(const Tensor& a, const Tensor& b);
Tensor isnan(const Tensor& x);
Tensor isinf(const Tensor& x);
Tensor isfinite(const Tensor& x);

inline Tensor operator!(const Tensor& a) { return logical_not(a); }
inline Tensor operator&&(const Tensor& a, const Tensor& b) { return logical_and(a, b); }
inline Tensor operator||(const Tensor& a, const Tensor& b) { return logical_or(a, b); }
inline Tensor operator-(const Tensor& a) { return neg(a); }
inline Tensor operator+(const TensorOrNumber& a, const TensorOrNumber& b) { return add(a, b); }
inline Tensor operator-(const TensorOrNumber& a, const TensorOrNumber& b) { return sub(a, b); }
inline Tensor operator*(const TensorOrNumber& a, const TensorOrNumber& b) { return mul(a, b); }
inline Tensor operator/(const TensorOrNumber& a, const TensorOrNumber& b) { return div(a, b); }
inline Tensor operator==(const TensorOrNumber& a, const TensorOrNumber& b) { return eq(a, b); }
inline Tensor operator!=(const TensorOrNumber& a, const TensorOrNumber& b) { return ne(a, b); }
inline Tensor operator<(const TensorOrNumber& a, const TensorOrNumber& b) { return lt(a, b); }
inline Tensor operator<=(const TensorOrNumber& a, const TensorOrNumber& b) { return le(a, b); }
inline Tensor operator>(const TensorOrNumber& a, const TensorOrNumber& b) { return gt(a, b); }
inline Tensor operator>=(const TensorOrNumber& a, const TensorOrNumber& b) { return ge(a, b); }

}  // namespace troupe
