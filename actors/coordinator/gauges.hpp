#pragma once

#include <memory>

#include "actors/coordinator/events.hpp"

namespace troupe::actors {

/// The job's Prometheus metrics, which docs/monitoring.md lists. Any thread may call `scrape`.
class Gauges {
 public:
  Gauges();
  ~Gauges();

  void stepped(const StepRecord& record, std::int64_t samples);
  void evaluated(const Evaluation& evaluation);
  void began(Step step, bool recovered);
  void workers(const Roster& roster);
  void dealt(const Dealt& dealt);
  void spent(const Spent& spent);
  void saved(bool succeeded);

  /// In the text format, version 0.0.4.
  std::string scrape() const;

 private:
  struct Series;
  std::unique_ptr<Series> series_;
};

}  // namespace troupe::actors
