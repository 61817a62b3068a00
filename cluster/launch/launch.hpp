#pragma once

// Runs each kind of process on this machine, until it ends. All throw an InputError for what is wrong from the start.

#include "cluster/launch/staffing.hpp"
#include "troupe/train/main.hpp"

namespace troupe::cluster {

struct JobOptions {
  std::filesystem::path file;
  std::vector<std::string> overrides;
  std::filesystem::path out;
  actors::Endpoint metrics;
  std::optional<Range> trace;  ///< The steps to trace; if empty, the first few.
};

/// How the members of a cluster find and know each other.
struct Meeting {
  actors::Endpoint coordinator;
  std::filesystem::path token_file;
};

/// A coordinator and an agent in one process, on loopback.
actors::Outcome train(const JobOptions& job, const Staffing& staffing, const TaskFactory& make_task);

actors::Outcome coordinate(const JobOptions& job, const Meeting& meeting, int min_workers,
                           const TaskFactory& make_task);

actors::Outcome serve_as_agent(const Meeting& meeting, const Staffing& staffing);

/// Ends the process itself, once an agent has briefed it.
[[noreturn]] void serve_as_worker(const TaskFactory& make_task);

}  // namespace troupe::cluster
