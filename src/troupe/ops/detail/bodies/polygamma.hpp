#pragma once

#include <cmath>

#include "troupe/ops/detail/indexed.hpp"

namespace troupe::detail {

/// For each f32 element x: (-1)^(order + 1) order! times the sum of 1 / (x + k)^(order + 1) over all k from 0.
struct Polygamma {
  int order;

  TROUPE_PORTABLE double term(double q) const {
    double power = q;
    for (int i = 0; i < order; ++i) power *= q;
    return 1 / power;
  }

  /// That sum for a positive q: its first terms, and Euler and Maclaurin's formula for the rest. For the order 0, where
  /// it diverges, what differs from it by a constant and makes the result digamma.
  TROUPE_PORTABLE double series(double q) const {
    double sum = 0;
    for (int k = 0; k < 10 + order; ++k) sum += term(q++);
    if (order == 0) sum -= std::log(q);
    if (term(q) == 0) return sum;
    const double s = order + 1;
    const double rest = 1 - ((s + 3) * (s + 4) / (42 * q * q));
    const double correction = s / (12 * q) * (1 - ((s + 1) * (s + 2) / (60 * q * q) * rest));
    return sum + (term(q) * ((order == 0 ? 0 : q / order) + 0.5 + correction));
  }

  TROUPE_PORTABLE void operator()(const Pointers& at, Index /*i*/, Index /*j*/, Index k) const {
    const double x = at.input<float>(0)[k];
    const double sign = order % 2 == 0 ? -1 : 1;
    const double fraction = x - std::floor(x);
    double sum = 0;
    if (x > 0) {
      sum = series(x);
    } else if (fraction != 0) {  // The terms below zero are the difference of two series.
      sum = series(fraction) + (sign * (series(std::ceil(x) - x) - series(1 - x)));
    } else {
      sum = order > 0 ? INFINITY : x == 0 ? 1 / x : NAN;
    }
    for (int i = 2; i <= order; ++i) sum *= i;
    at.output<float>()[k] = static_cast<float>(sign * sum);
  }
};

}  // namespace troupe::detail
