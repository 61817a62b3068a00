#pragma once

#include "actors/watch/board.hpp"

namespace troupe::actors {

/// Progress, the loss curve and a row for each worker, or as much of that as fits.
std::string terminal_view(const Board& board, Console::Screen screen);

}  // namespace troupe::actors
