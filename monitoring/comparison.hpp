#pragma once

// Runs side by side: as a table, as JSON, and as a page with their curves.

#include "monitoring/history.hpp"
#include "run/best_score.hpp"

namespace troupe::monitoring {

struct ComparedRun {
  struct Score {
    BestScore::Entry last;
    std::optional<BestScore::Entry> best;  ///< If it is known which way the metric improves.
  };

  std::string name;
  std::string id;
  std::string state;
  Step step;
  Step last_step;
  std::optional<RunOrigin> origin;
  std::optional<std::uint64_t> data;       ///< The fingerprint.
  std::map<std::string, std::string> job;  ///< As TOML spells the values.
  std::map<std::string, Score> scores;
  History history;
};

/// What the runs are, the keys that differ, and the scores. It has no control characters but its line breaks.
std::string comparison_table(std::span<const ComparedRun> runs);

/// The same as one object, with values of keys in their own types.
std::string comparison_json(std::span<const ComparedRun> runs);

/// One file that loads nothing.
std::string comparison_page(std::span<const ComparedRun> runs);

}  // namespace troupe::monitoring
