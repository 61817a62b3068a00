#pragma once

// What the report and the comparison both hand to their scripts.

#include "monitoring/history.hpp"
#include "run/json.hpp"
#include "run/run_folder.hpp"

namespace troupe::monitoring {

/// A row for each: step, time, samples, workers, loss, least and most loss, gradient norm, learning rate.
Json points_of(const History& history);

/// Each has a `name`, and `points` of a step and a value.
Json metrics_of(const History& history, std::span<const std::string> names);
Json figures_of(const History& history);

/// As `troupe status --json` has it too.
Json origin_json(const RunOrigin& origin);

/// JSON that is safe within HTML.
std::string script_text(const Json& json);

/// A page of page/, with such text as its data.
std::string filled_page(std::string_view blank, std::string_view data);

}  // namespace troupe::monitoring
