#pragma once

// Connectionist temporal classification (Graves et al., 2006). A path runs through the states blank, first target,
// blank, second target, ..., blank; at each step it stays, moves on, or skips a blank between targets that differ.
//
// Both bodies take f32 log_probs[steps, batch, classes], and as i32 targets[batch, width] and the two lengths[batch].

#include <cmath>

#include "troupe/ops/detail/indexed.hpp"

namespace troupe::detail {

struct CtcProblem {
  Grid log_probs;
  Index width;
  int blank;
  bool zero_infinity;

  /// The paths are doubles [batch, 2, steps, states]: the logarithm of the probability of all that reach a state at a
  /// step, from the start and from the end. Those from the end count both backwards.
  constexpr Index states() const { return (2 * width) + 1; }
  constexpr Index paths_offset(Index sample, Index direction, Index step) const {
    return ((((sample * 2) + direction) * log_probs.outer) + step) * states();
  }
};

struct CtcSample {
  const std::int32_t* targets;
  Index steps;
  Index states;
  int blank;
  bool valid;

  TROUPE_PORTABLE CtcSample(const CtcProblem& problem, const Pointers& at, Index sample)
      : targets(at.input<std::int32_t>(1) + (sample * problem.width)),
        steps(at.input<std::int32_t>(2)[sample]),
        states((2 * Index{at.input<std::int32_t>(3)[sample]}) + 1),
        blank(problem.blank),
        valid(steps >= 0 && steps <= problem.log_probs.outer && states > 0 && states <= problem.states()) {
    for (Index i = 0; valid && i < states / 2; ++i) valid = targets[i] >= 0 && targets[i] < problem.log_probs.inner;
  }

  TROUPE_PORTABLE int label(Index state, bool backwards = false) const {
    return state % 2 == 0 ? blank : targets[(backwards ? states - 1 - state : state) / 2];
  }

  TROUPE_PORTABLE static double log_add(double a, double b) {
    const double larger = a > b ? a : b;
    const double smaller = a > b ? b : a;
    return smaller == -INFINITY ? larger : larger + std::log1p(std::exp(smaller - larger));
  }

  /// Of all whole paths, given those from the start.
  TROUPE_PORTABLE double log_likelihood(const CtcProblem& problem, const double* paths) const {
    if (!valid) return NAN;
    if (steps == 0) return states == 1 ? 0 : -INFINITY;
    const double* const last = paths + ((steps - 1) * problem.states());
    return states == 1 ? last[0] : log_add(last[states - 1], last[states - 2]);
  }
};

/// For each sample and direction: gives the f32 losses[batch] and the paths.
struct CtcPaths {
  CtcProblem problem;

  TROUPE_PORTABLE void operator()(const Pointers& at, Index n, Index direction, Index /*k*/) const {
    const CtcSample sample(problem, at, n);
    const bool backwards = direction == 1;
    double* const paths = at.output<double>(1) + problem.paths_offset(n, direction, 0);
    for (Index t = 0; sample.valid && t < sample.steps; ++t) {
      const float* const row =
          at.input<float>(0) + problem.log_probs.offset(backwards ? sample.steps - 1 - t : t, n, 0);
      for (Index s = 0; s < sample.states; ++s) {
        const int label = sample.label(s, backwards);
        double reached = s < 2 ? 0 : -INFINITY;
        if (t > 0) {
          const double* const before = paths + ((t - 1) * problem.states());
          reached = s > 0 ? CtcSample::log_add(before[s], before[s - 1]) : before[s];
          if (s > 1 && label != sample.label(s - 2, backwards)) reached = CtcSample::log_add(reached, before[s - 2]);
        }
        paths[(t * problem.states()) + s] = reached + row[label];
      }
    }
    if (backwards) return;
    const double total = sample.log_likelihood(problem, paths);
    at.output<float>(0)[n] = problem.zero_infinity && total == -INFINITY ? 0 : static_cast<float>(-total);
  }
};

/// For each step and sample: also takes the paths, and gives the gradient of the sample's loss.
struct CtcSlopes {
  CtcProblem problem;

  TROUPE_PORTABLE void operator()(const Pointers& at, Index t, Index n, Index /*k*/) const {
    const CtcSample sample(problem, at, n);
    const auto* const paths = at.input<double>(4);
    const double total = sample.log_likelihood(problem, paths + problem.paths_offset(n, 0, 0));
    const bool counts = !sample.valid || (t < sample.steps && !(problem.zero_infinity && total == -INFINITY));
    const bool finite = total > -INFINITY;

    const Index row = problem.log_probs.offset(t, n, 0);
    float* const slopes = at.output<float>() + row;
    for (Index c = 0; c < problem.log_probs.inner; ++c) slopes[c] = counts && !finite ? NAN : 0;
    for (Index s = 0; counts && finite && s < sample.states; ++s) {
      const double through = paths[problem.paths_offset(n, 0, t) + s] +
                             paths[problem.paths_offset(n, 1, sample.steps - 1 - t) + sample.states - 1 - s];
      if (through == -INFINITY) continue;
      // Both directions have counted this step.
      const int label = sample.label(s);
      slopes[label] -= static_cast<float>(std::exp(through - at.input<float>(0)[row + label] - total));
    }
  }
};

}  // namespace troupe::detail
