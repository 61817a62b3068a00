#pragma once

// Who gets which of a step's micro-batches, as pure functions.

#include <optional>
#include <span>

#include "actors/messages.hpp"

namespace troupe::actors {

Assignment assign_evenly(std::int64_t micro_batches, int workers);

/// The same proportions, for a short step.
Assignment shrink(const Assignment& assignment, std::int64_t micro_batches);

/// The assignment with which the slowest finishes soonest. `paces` has each rank's seconds for a micro-batch.
Assignment assign_by_pace(std::int64_t micro_batches, std::span<const double> paces);

/// The same where micro-batches are taken in rounds, each of which lasts as long as its slowest worker needs. So a
/// worker either takes part in all rounds, or only serves.
Assignment assign_rounds_by_pace(std::int64_t micro_batches, std::span<const double> paces);

/// One micro-batch for each of some ranks. They are numbered round by round, and within a round by rank.
struct Round {
  std::vector<int> ranks;
  std::int64_t first = 0;  ///< The micro-batch of the first of them.
  bool last = false;

  std::optional<std::int64_t> micro_batch_of(int rank) const;
};

Round round_of(const Assignment& assignment, std::int64_t number);

/// A new assignment, if it would have saved a tenth of a step's time in both of two periods in which the paces were
/// measured. So neither noise nor one hiccup moves anything.
std::optional<Assignment> rebalance(const Assignment& assignment, std::span<const double> earlier,
                                    std::span<const double> recent, bool in_rounds = false);

}  // namespace troupe::actors
