#pragma once

#include <cstdint>
#include <string>

namespace troupe::toy {

struct ChaosReport {
  std::string fault;  ///< Empty if all held.
  std::string transcript;
  int blows = 0;
};

/// Runs one job whose shape, cluster and misfortunes all follow from the seed, with an operator who restarts what has
/// ended. Once the misfortunes stop, the job must finish, and pass `Simulation::verdict`.
///
/// With `break_the_vote`, each worker is told to commit as soon as it has voted, whatever became of the others.
ChaosReport run_under_chaos(std::uint64_t seed, bool break_the_vote = false);

}  // namespace troupe::toy
