#pragma once

#include "monitoring/board.hpp"

namespace troupe::monitoring {

/// The spans of each slot.
using Trace = std::map<Slot, std::vector<Span>>;

/// In Chrome's trace event format, with a process for each worker, and the marks that fall among the spans.
std::string trace_file(const Trace& trace, const Board& board);

/// Reads "FIRST-LAST", or throws an InputError.
Range parse_traced_steps(std::string_view text);

}  // namespace troupe::monitoring
