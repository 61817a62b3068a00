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

/// A new assignment, if it would have saved a tenth of a step's time in both of two periods in which the paces were
/// measured. So neither noise nor one hiccup moves anything.
std::optional<Assignment> rebalance(const Assignment& assignment, std::span<const double> earlier,
                                    std::span<const double> recent);

}  // namespace troupe::actors
