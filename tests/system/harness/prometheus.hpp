#pragma once

#include <map>

#include "tests/system/harness/process.hpp"
#include "tests/system/harness/sockets.hpp"

namespace troupe::test {

/// The folder of the files that we ship for Prometheus and Grafana.
std::filesystem::path prometheus_files();

/// Each query of the dashboard, as Grafana would send it for this target.
Words dashboard_queries(const std::string& target);

/// A real server with the configuration that we ship, but for its target and a quicker pace.
class Prometheus {
 public:
  struct Sample {
    std::map<std::string, std::string> labels;
    double value = 0;
  };

  Prometheus(const std::filesystem::path& folder, const std::string& target);

  /// Waits until it has scraped its target.
  void await_scrape();

  /// Throws if the server refuses the query.
  std::vector<Sample> query(const std::string& expression) const;

 private:
  Socket port_ = Socket::reserve();
  Process server_;
};

}  // namespace troupe::test
