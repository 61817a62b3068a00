#pragma once

#include <map>
#include <string>

#include "tests/system/harness/run_folder.hpp"

namespace troupe::test {

/// What a running job's /metrics says now.
struct Scrape {
  explicit Scrape(const RunFolder& run);

  /// The one series with this name that has these labels, such as `slot="0"`. Throws if there is not exactly one.
  double value(const std::string& name, const std::vector<std::string>& labels = {}) const;

  std::string text;
  std::map<std::string, double> series;  ///< By name and labels, as written.
};

}  // namespace troupe::test
