#include "cluster/launch/train.hpp"

#include <fmt/format.h>

#include <thread>

#include "cluster/launch/network.hpp"
#include "cluster/launch/notice.hpp"
#include "troupe/core/error.hpp"

namespace troupe::cluster {

using namespace actors;
using namespace std::chrono_literals;

namespace {

/// Slurm's first task has the coordinator, beside its node's workers.
Outcome lead(const SlurmTask& task, const JobOptions& job, const LocalWorkers& local, const TaskFactory& make_task) {
  Notice notice({job.out}, task);
  Outcome outcome;
  try {
    check_against_slurm(local);
    const Endpoint listen{job.interface.empty() ? address_towards(task.launcher) : address_of_interface(job.interface)};
    outcome = host(job,
                   {.listen = listen,
                    .local_workers = local,
                    .machines = task.tasks,
                    .invite = std::bind_front(&Notice::invite, &notice)},
                   make_task);
  } catch (const std::exception& error) {
    outcome = Outcome::of(error);
  }
  notice.close(outcome);
  return outcome;
}

/// The other tasks are agents. All write to one file, so they leave it to the first to tell how the job has ended.
Outcome follow(const SlurmTask& task, const JobOptions& job, const LocalWorkers& local) {
  const Notice notice({job.out}, task);
  const auto await = [](Duration deadline, const auto& look) {
    for (Duration waited{}; !look() && waited < deadline; waited += 100ms) std::this_thread::sleep_for(100ms);
    return look();
  };
  const auto posted = await(2min, [&] { return notice.read(); });
  if (!posted) {
    throw InputError(
        fmt::format("Slurm's first task has left no word in {}; --out must be one folder, on a file system "
                    "that all nodes share",
                    job.out.string()));
  }
  const auto* const worker_config = std::get_if<WorkerConfig>(&*posted);
  if (worker_config == nullptr) return {notice.outcome().value_or(Outcome{Outcome::Code::failed}).code};
  check_against_slurm(local);
  Outcome outcome = serve_as_agent(Endpoint::parse(worker_config->coordinator), worker_config->token, local,
                                   [&] { return notice.outcome(); });
  if (!outcome.is_error()) return {outcome.code};
  const auto told = await(3s, [&] { return notice.outcome(); });
  return told && told->message == outcome.message ? Outcome{outcome.code} : outcome;
}

}  // namespace

Outcome train(const JobOptions& job, const LocalWorkers& local, const TaskFactory& make_task) {
  const auto task = SlurmTask::current();
  if (task && task->tasks != task->nodes) {
    if (task->rank > 0) return {Outcome::Code::bad_input};
    throw InputError(fmt::format(
        "srun has started {} tasks on {} node{}, and Troupe takes one a node, which starts that node's workers: give "
        "srun --ntasks-per-node=1. If each task is a job of its own, set TROUPE_SLURM=off",
        task->tasks, task->nodes, task->nodes == 1 ? "" : "s"));
  }
  if (task && task->nodes > 1) {
    return task->rank == 0 ? lead(*task, job, local, make_task) : follow(*task, job, local);
  }
  if (task) check_against_slurm(local);
  if (!task && !job.interface.empty()) {
    fmt::println(stderr, "warning: --interface is only for srun; this job stays on loopback");
  }
  if (const int nodes = nodes_without_srun(); nodes > 1) {
    fmt::println(
        stderr, "warning: only one of this Slurm job's {} nodes trains; put srun before the command to use all", nodes);
  }
  return host(job, {.local_workers = local}, make_task);
}

}  // namespace troupe::cluster
