// The elementwise functions and activations that are more than an entry of functions.def.

#include <cmath>
#include <numbers>

#include "troupe/ops/activation.hpp"
#include "troupe/ops/creation.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/bodies/polygamma.hpp"
#include "troupe/ops/detail/custom.hpp"
#include "troupe/ops/detail/elementwise.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/reduction.hpp"

namespace troupe {

using detail::apply_function;
using detail::expect;
using detail::Function;

namespace {

/// By squaring, for an exponent of at least 1.
Tensor multiplied(const Tensor& x, std::int64_t exponent) {
  if (exponent == 1) return x;
  const Tensor even = square(multiplied(x, exponent / 2));
  return exponent % 2 == 0 ? even : even * x;
}

/// A bound that holds back no element of x, nor makes it floating-point.
TensorOrNumber no_bound(const Tensor& x, const TensorOrNumber& other, bool upper) {
  if (is_floating(x.dtype()) || is_floating(other.is_number ? other.number_type : other.tensor.dtype())) {
    return upper ? INFINITY : -INFINITY;
  }
  return upper ? INT32_MAX : INT32_MIN;
}

/// In f32, with the largest along a dimension at 0.
Tensor shifted(std::string_view op, const Tensor& x, int dim) {
  expect(is_floating(x.dtype()), op, "a floating-point tensor", {x});
  Tensor wide = cast(x, DType::f32);
  if (x.shape()[detail::resolve_dim(op, dim, x.rank())] == 0) return wide;
  return wide - detail::without_gradient(amax(x, {dim}, true));
}

}  // namespace

Tensor pow(const TensorOrNumber& a, const TensorOrNumber& b) {
  if (!a.is_number && b.is_number) {
    const Tensor& x = a.tensor;
    if (is_floating(x.dtype()) && (b.number == 2 || b.number == 3)) return multiplied(x, std::lround(b.number));
    if (!is_floating(x.dtype()) && !is_floating(b.number_type) && b.number >= 0 && b.number <= INT32_MAX) {
      return b.number == 0 ? fill(x + 0, 1) : multiplied(x + 0, std::lround(b.number));
    }
  }
  return apply_function(Function::power, {a, b});
}

Tensor clamp(const Tensor& x, const TensorOrNumber& low, const TensorOrNumber& high) {
  return apply_function(Function::clamp, {x, low, high});
}

Tensor clamp_min(const Tensor& x, const TensorOrNumber& low) { return clamp(x, low, no_bound(x, low, true)); }

Tensor clamp_max(const Tensor& x, const TensorOrNumber& high) { return clamp(x, no_bound(x, high, false), high); }

Tensor logit(const Tensor& x, double eps) {
  expect(eps >= 0 && eps <= 0.5, "logit", "an eps from 0 to 0.5");
  return cast(logit(clamp(cast(x, DType::f32), eps, 1 - eps)), detail::float_dtype_of(x));
}

Tensor digamma(const Tensor& x) { return polygamma(0, x); }

Tensor polygamma(int order, const Tensor& x) {
  expect(order >= 0 && order <= 100, "polygamma", "an order from 0 to 100");
  const Tensor value = for_each("polygamma", detail::Polygamma{order}, {1, 1, x.size(), 200}, {cast(x, DType::f32)},
                                {DType::f32, x.shape()});
  return with_gradient(cast(value, detail::float_dtype_of(x)), {x}, [=](const Gradient& at) {
    return std::vector{at.gradient * polygamma(order + 1, at.inputs[0])};
  });
}

Tensor multigammaln(const Tensor& x, int dimensions) {
  expect(dimensions >= 1, "multigammaln", "at least one dimension");
  const Tensor wide = cast(x, DType::f32);
  Tensor total = lgamma(wide) + (dimensions * (dimensions - 1.) / 4 * std::log(std::numbers::pi));
  for (int d = 1; d < dimensions; ++d) total = total + lgamma(wide - (d / 2.));
  return cast(total, detail::float_dtype_of(x));
}

Tensor fill(const Tensor& x, double value) { return full(x.shape(), value, {x.device(), x.dtype()}); }

Tensor logical_not(const Tensor& x) { return x == 0; }
Tensor logical_xor(const Tensor& a, const Tensor& b) { return (a == 0) != (b == 0); }
Tensor isnan(const Tensor& x) { return ne(x, x); }
Tensor isinf(const Tensor& x) { return abs(x) == INFINITY; }
Tensor isfinite(const Tensor& x) { return abs(x) < INFINITY; }

Tensor relu6(const Tensor& x) { return hardtanh(x, 0, 6); }
Tensor leaky_relu(const Tensor& x, double slope) { return apply_function(Function::leaky_relu, {x, slope}); }
Tensor elu(const Tensor& x, double alpha) { return apply_function(Function::elu, {x, alpha, 1}); }
Tensor selu(const Tensor& x) { return 1.0507009873554805 * elu(x, 1.6732632423543772); }
Tensor hardshrink(const Tensor& x, double lambda) { return apply_function(Function::hardshrink, {x, lambda}); }

Tensor celu(const Tensor& x, double alpha) {
  expect(alpha != 0, "celu", "an alpha other than 0");
  return apply_function(Function::elu, {x, alpha, 1 / alpha});
}

Tensor hardtanh(const Tensor& x, double low, double high) {
  expect(low <= high, "hardtanh", "the lower bound first");
  return apply_function(Function::hardtanh, {x, low, high});
}

Tensor softshrink(const Tensor& x, double lambda) {
  expect(lambda >= 0, "softshrink", "a lambda that is not negative");
  return apply_function(Function::softshrink, {x, lambda});
}

Tensor softplus(const Tensor& x, double beta, double linear_above) {
  return apply_function(Function::softplus, {x, beta, linear_above});
}

Tensor threshold(const Tensor& x, double limit, double value) {
  return apply_function(Function::threshold, {x, limit, value});
}

Tensor softmax(const Tensor& x, int dim) {
  const Tensor powers = exp(shifted("softmax", x, dim));
  const auto rule = [=](const Gradient& at) {
    return std::vector{at.value * (at.gradient - sum(at.gradient * at.value, {dim}, true))};
  };
  return cast(with_gradient(powers / sum(powers, {dim}, true), {x}, rule), x.dtype());
}

Tensor log_softmax(const Tensor& x, int dim) {
  const Tensor logits = shifted("log_softmax", x, dim);
  const auto rule = [=](const Gradient& at) {
    return std::vector{at.gradient - (exp(at.value) * sum(at.gradient, {dim}, true))};
  };
  return cast(with_gradient(logits - log(sum(exp(logits), {dim}, true)), {x}, rule), x.dtype());
}

}  // namespace troupe
