#pragma once

#include "monitoring/board.hpp"

namespace troupe::monitoring {

/// Progress, the loss curve and a row for each worker, or as much of that as fits.
std::string terminal_view(const Board& board, Screen screen);

}  // namespace troupe::monitoring
