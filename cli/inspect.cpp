#include <fmt/format.h>

#include <thread>

#include "actors/messages.hpp"
#include "cli/commands.hpp"
#include "cluster/launch/open_folder.hpp"
#include "cluster/launch/run_lock.hpp"
#include "monitoring/page_data.hpp"
#include "monitoring/text_table.hpp"
#include "troupe/core/detail/terminal.hpp"
#include "troupe/core/device.hpp"
#include "troupe/core/error.hpp"

namespace troupe::cli {
namespace {

using cluster::RunLock;
using run::RunFolder;
using run::Status;

/// A damaged record is no reason to withhold the status.
std::optional<run::RunOrigin> origin_of(const RunFolder& folder) try {
  return run::RunRecord::read(run::real_disk(), folder).value_or(run::RunRecord()).origin;
} catch (const Error&) {
  return std::nullopt;
}

void print_summary(const Status& status) {
  fmt::println("{} at step {} of {}", name_of(status.state), status.step.number, status.last_step.number);
  if (!status.message.empty()) fmt::println("{}", detail::without_controls(status.message));
}

/// A job that is asked to stop may have to drop a stuck worker first, and then to save.
std::chrono::milliseconds time_to_stop(const RunFolder& folder) {
  const bool started = std::filesystem::exists(folder.job());
  const Job::Cluster cluster = started ? Job::read(Config::load(folder.job())).cluster : Job::Cluster();
  return (2 * cluster.stuck_after) + cluster.patience + std::chrono::minutes(1);
}

// A file, unlike a signal, reaches a coordinator in another container or on another machine that shares the folder.
void request_stop(const cluster::OpenFolder& folder) {
  try {
    run::real_disk().write(RunFolder{folder.path()}.stop_request(), 0, {});
  } catch (const run::DiskError& error) {
    throw Error(fmt::format("{}; send the job's coordinator SIGTERM instead",
                            error.of(RunFolder{folder.location()}.stop_request()).what()));
  }
}

}  // namespace

Status read_status(const RunFolder& folder) {
  const bool running = RunLock::is_held(folder);  // Asked first, since a job writes its last status before it lets go.
  const bool unsaved = run::real_disk().size(folder.unsaved_mark()).has_value();
  std::optional<Status> status = Status::read(run::real_disk(), folder);
  if (!status && running) return {};
  if (!status) {
    throw InputError(fmt::format("{} is not a run folder: it has no valid status.json", folder.root.string()));
  }
  if (status->live() && !running) {
    status->state = Status::State::interrupted;
    status->workers.clear();
    status->message = unsaved ? "the job could not save before it ended; make room on its disk, and its command "
                                "resumes the run from the last checkpoint"
                              : "the coordinator is gone; its command resumes the run";
  } else if (status->live() && unsaved && status->message.empty()) {  // Not even status.json could be written.
    status->message = "the job cannot save: its disk is full; it keeps its state, and tries again for cluster.patience";
  }
  return *status;
}

void show_devices() {
  for (const DeviceInfo& info : list_devices()) {
    const std::string cores = info.device.kind == Device::Kind::cpu ? fmt::format("{} cores, ", allowed_cores()) : "";
    fmt::println("{:<7} {} ({}{:.1f} GiB; {})", to_string(info.device), info.name, cores,
                 static_cast<double>(info.memory) / (1 << 30), info.arithmetic);
  }
}

void show_status(const std::filesystem::path& run, bool as_json) {
  const Status status = read_status({run});
  const std::optional<run::RunOrigin> origin = origin_of({run});
  if (as_json) {
    run::Json json = run::Json::parse(status.to_json());
    if (origin) json["origin"] = monitoring::origin_json(*origin);
    return fmt::print("{}", run::to_text(json));
  }
  print_summary(status);
  if (origin) fmt::println("from        {}", monitoring::on_one_line(origin->describe()));
  if (status.live()) {
    fmt::println("coordinator {} (pid {})\nmetrics     {}", status.coordinator, status.pid, status.metrics);
  }
  for (const Status::Worker& worker : status.workers) {
    fmt::println("worker {:<4} {} on {} (pid {})", worker.slot, worker.device, worker.host, worker.pid);
  }
}

void stop(const std::filesystem::path& run) {
  if (!RunLock::is_held({run})) return print_summary(read_status({run}));

  const cluster::OpenFolder held(run);  // If it is moved meanwhile, another job may take its name.
  const RunFolder folder{held.path()};
  const auto deadline = std::chrono::steady_clock::now() + time_to_stop({run});
  for (bool warned = false; RunLock::is_held(folder); std::this_thread::sleep_for(std::chrono::milliseconds(50))) {
    if (std::chrono::steady_clock::now() > deadline) {
      throw Error(fmt::format("the job in {} has not stopped", held.location().string()));
    }
    request_stop(held);  // Each time, since a starting job clears old requests.
    if (warned || !run::real_disk().size(folder.unsaved_mark())) continue;
    const Status status = read_status({held.location()});
    warned = status.live() && !status.message.empty();
    if (warned) fmt::println(stderr, "warning: {}", status.message);
  }
  run::real_disk().remove(folder.stop_request());
  const Status status = read_status({held.location()});
  if (status.state == Status::State::failed || status.state == Status::State::interrupted) throw Error(status.message);
  print_summary(status);
}

}  // namespace troupe::cli
