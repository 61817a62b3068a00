#pragma once

#include "monitoring/board.hpp"

namespace troupe::monitoring {

/// Of the coordinator's process, at the time of a scrape.
struct ProcessFigures {
  double time = 0;
  std::uint64_t memory = 0;
  std::map<std::string, std::size_t> mail;  ///< The messages that wait for each actor.
};

/// The Prometheus metrics that docs/monitoring.md lists, in version 0.0.4 of the text format. Anyone may read them,
/// so no label takes text from the job, its data or a message.
std::string expose(const Board& board, const ProcessFigures& process);

}  // namespace troupe::monitoring
