#pragma once

// The page that the metrics port serves and report.html keeps. Its markup, style and script are in page/.

#include "monitoring/board.hpp"
#include "run/run.hpp"

namespace troupe::monitoring {

/// A live page asks for new data until the job ends.
enum class Audience : std::uint8_t { live, saved };

/// All that the page shows, as JSON that is safe within HTML. Only the number of workers makes it grow without bound.
std::string report_data(const Run& run, const Board& board, double time, Audience audience);

std::string report_page(std::string_view data);

}  // namespace troupe::monitoring
