#pragma once

#include "actors/assignment.hpp"

namespace troupe::actors {

/// Measures the pace of each rank of one group, and keeps the group's assignment, which begins even.
class Balancer {
 public:
  Balancer(std::int64_t micro_batches, int workers, bool in_rounds = false);

  /// For a step of the usual size.
  const Assignment& assignment() const { return assignment_; }

  /// Takes how long each rank computed in such a step, and says whether that has changed the assignment.
  bool note(std::span<const Duration> times);

 private:
  std::vector<double> measured_paces() const;

  bool in_rounds_;
  Assignment assignment_;
  std::vector<double> paces_;  ///< In the last period; empty before its end.

  // Of the period that is open
  std::vector<Duration> times_;
  Duration length_{};
  int steps_ = 0;
};

}  // namespace troupe::actors
