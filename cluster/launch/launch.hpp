#pragma once

// Runs each kind of process on this machine, until it ends. All throw an InputError for what is wrong from the start.

#include <stop_token>
#include "cluster/launch/branch.hpp"

#include "cluster/launch/local_workers.hpp"
#include "troupe/train/main.hpp"

namespace troupe::cluster {

struct JobOptions {
  std::filesystem::path file;
  std::vector<std::string> overrides;
  std::filesystem::path out;
  actors::Endpoint metrics;
  std::optional<Range> trace;  ///< The steps to trace; if empty, the first few.
  std::string interface;       ///< Of the network that Slurm's nodes are to use, unless empty.
  BranchPoint from;
};

/// How the members of a cluster find and know each other.
struct Meeting {
  actors::Endpoint coordinator;
  std::filesystem::path token_file;
};

struct Hosting {
  actors::Endpoint listen;
  std::optional<std::string> token;  ///< Unset for a job that makes its own.
  int min_workers = 1;
  std::optional<LocalWorkers> local_workers;
  int machines = 1;                                                               ///< How many will bring such workers.
  std::function<void(const actors::Endpoint&, const std::string& token)> invite;  ///< Tells the others where to go.
};

/// A coordinator, with an agent beside it if there are local workers.
actors::Outcome host(const JobOptions& options, const Hosting& hosting, const TaskFactory& make_task);

/// `ended` is asked each second whether the job has ended without this agent hearing of it.
actors::Outcome serve_as_agent(const actors::Endpoint& coordinator, const std::string& token, const LocalWorkers& local,
                               const std::function<std::optional<actors::Outcome>()>& ended = {});

/// Reads an agent's briefing, and pins this process as that says. Call it before there are other threads.
actors::WorkerConfig begin_as_worker();

/// A worker within this process, until the job or `stop` ends it. With `ends_process`, it then ends that too.
actors::Outcome run_worker(const actors::WorkerConfig& worker_config, const TaskFactory& make_task, bool ends_process,
                           const std::stop_token& stop = {});

/// Ends the process itself, once an agent has briefed it.
[[noreturn]] void serve_as_worker(const TaskFactory& make_task);

}  // namespace troupe::cluster
