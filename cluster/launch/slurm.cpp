#include "cluster/launch/slurm.hpp"

#include <fmt/format.h>

#include <charconv>

#include "troupe/core/detail/switches.hpp"
#include "troupe/core/device.hpp"

namespace troupe::cluster {
namespace {

std::string slurm_text(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// 0 if it is not set.
int slurm_count(const char* name) {
  const std::string text = slurm_text(name);
  int count = 0;
  const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (!text.empty() && (fault != std::errc() || end != text.data() + text.size() || count < 0)) {
    throw InputError(fmt::format("{} is \"{}\", expected a count", name, text));
  }
  return count;
}

bool is_started_by_srun() {
  return !slurm_text("SLURM_STEP_NUM_TASKS").empty() && slurm_text("SLURM_PTY_PORT").empty();
}

}  // namespace

std::optional<SlurmTask> SlurmTask::current() {
  if (!detail::is_switched_on("TROUPE_SLURM") || !is_started_by_srun()) return std::nullopt;
  // The port tells apart two jobs of the same number, as after a cluster's numbers have wrapped round.
  return SlurmTask{.rank = slurm_count("SLURM_PROCID"),
                   .tasks = slurm_count("SLURM_STEP_NUM_TASKS"),
                   .nodes = slurm_count("SLURM_STEP_NUM_NODES"),
                   .step = fmt::format("{}-{}-{}-{}", slurm_count("SLURM_JOB_ID"), slurm_count("SLURM_RESTART_COUNT"),
                                       slurm_count("SLURM_STEP_ID"), slurm_count("SLURM_SRUN_COMM_PORT")),
                   .launcher = slurm_text("SLURM_LAUNCH_NODE_IPADDR")};
}

void check_against_slurm(const LocalWorkers& local) {
  if (const int gpus = slurm_count("SLURM_GPUS_ON_NODE"); gpus > 0 && local.devices.empty()) {
    try {
      describe(Device::cuda());
    } catch (const InputError& cause) {
      throw InputError(
          fmt::format("Slurm has set aside GPUs on this node, but {}. To train without them, give "
                      "--device cpu",
                      cause.what()));
    }
  }
  if (const int wanted = std::max(local.workers, 1) * local.threads; wanted > allowed_cores()) {
    throw InputError(
        fmt::format("--workers and --threads ask for {0} cores, and Slurm gives this task {1}: give srun "
                    "--cpus-per-task={0}, or ask for fewer",
                    wanted, allowed_cores()));
  }
}

int nodes_without_srun() {
  return detail::is_switched_on("TROUPE_SLURM") && !is_started_by_srun() ? slurm_count("SLURM_JOB_NUM_NODES") : 0;
}

}  // namespace troupe::cluster
