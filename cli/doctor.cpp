#include "cli/doctor.hpp"

#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "cluster/launch/build_name.hpp"
#include "cluster/launch/cluster_info.hpp"
#include "cluster/launch/network.hpp"
#include "cluster/launch/run_lock.hpp"
#include "cluster/launch/token.hpp"
#include "cluster/open_run.hpp"
#include "cluster/plan.hpp"
#include "troupe/core/detail/terminal.hpp"
#include "troupe/core/error.hpp"

namespace troupe::cli {
namespace {

namespace fs = std::filesystem;
using actors::WorkerConfig;
using cluster::amount;

class Findings {
 public:
  static void fine(std::string_view topic, std::string_view text) { print("ok", topic, text); }
  static void warning(std::string_view topic, std::string_view text) { print("warning", topic, text); }

  void problem(std::string_view topic, std::string_view text) {
    print("problem", topic, text);
    ++problems_;
  }

  /// An error of the check is a problem: its message says what to do.
  bool run(std::string_view topic, const std::function<void()>& check) {
    try {
      check();
      return true;
    } catch (const std::exception& error) {
      problem(topic, error.what());
      return false;
    }
  }

  int problems() const { return problems_; }

 private:
  static void print(std::string_view verdict, std::string_view topic, std::string_view text) {
    fmt::println("{:<8} {:<12} {}", verdict, topic, detail::without_controls(text));
    std::fflush(stdout);  // The next check may take a while.
  }

  int problems_ = 0;
};

/// Returns whether there is a device of the kind that is asked for.
bool check_devices(const cluster::LocalWorkers& local, Findings& findings) {
  const std::vector<DeviceInfo> devices = list_devices();
  for (const DeviceInfo& info : devices) {
    const bool is_cpu = info.device.kind == Device::Kind::cpu;
    if (!info.obstacle.empty()) {
      Findings::warning(to_string(info.device), info.obstacle);  // The check of the workers fails, if they need it.
      continue;
    }
    Findings::fine(to_string(info.device),
                   fmt::format("{} ({}{}; {})", info.name, is_cpu ? fmt::format("{} cores, ", allowed_cores()) : "",
                               amount(cluster::allowed_memory(info.device)), info.arithmetic));
  }
  std::string driver;
  std::getline(std::ifstream("/proc/driver/nvidia/version"), driver);
  if (!driver.empty()) Findings::fine("driver", driver.substr(driver.find(':') + 2));
  if (devices.size() > 1) return true;
  const bool wants_gpu = local.devices.starts_with("cuda");
  try {
    describe(Device::cuda());
  } catch (const InputError& cause) {
    if (!wants_gpu && (driver.empty() || local.devices == "cpu")) {
      Findings::fine("cuda", fmt::format("not used, as {}", cause.what()));
    } else {
      const char* const remedy =
          driver.empty() ? "Install the driver, and give a container the GPUs"
                         : "Check CUDA_VISIBLE_DEVICES, and that LD_LIBRARY_PATH leads to CUDA, cuDNN and NCCL";
      findings.problem("cuda", fmt::format("{}. {}; or give --device cpu", cause.what(), remedy));
    }
  }
  return !wants_gpu;
}

/// What NCCL takes from the system between two GPUs.
void check_room_for_nccl() {
  std::error_code absent;
  if (const auto shared = fs::space("/dev/shm", absent); absent || shared.available < (512U << 20)) {
    Findings::warning("/dev/shm", fmt::format("{} is free, which NCCL may outgrow; under Docker, give --shm-size=1g",
                                              amount(absent ? 0 : shared.available)));
  }
  rlimit locked{};
  getrlimit(RLIMIT_MEMLOCK, &locked);
  if (fs::exists("/dev/infiniband", absent) && locked.rlim_cur != RLIM_INFINITY) {
    Findings::warning("memlock",
                      fmt::format("only {} may be locked, and InfiniBand needs more; run `ulimit -l unlimited`",
                                  amount(locked.rlim_cur)));
  }
}

void check_workers(const std::vector<WorkerConfig>& workers) {
  const WorkerConfig& first = workers.front();
  const int threads = first.threads > 0 ? first.threads : first.fair_threads;
  const bool on_cpu = Device::parse(first.hello.device).kind == Device::Kind::cpu;
  const std::string plan = fmt::format("{} on {}, with {} thread{} each", workers.size(), on_cpu ? "the CPU" : "GPUs",
                                       threads, threads == 1 ? "" : "s");
  if (on_cpu && std::ssize(workers) * threads > allowed_cores()) {
    Findings::warning(
        "workers", fmt::format("{}, crowd the {} allowed cores; lower --workers or --threads", plan, allowed_cores()));
  } else if (std::ranges::any_of(workers, &WorkerConfig::shares_gpu)) {
    Findings::warning("workers", plan + ", share GPUs, which is slower than one on each; lower --workers");
  } else {
    Findings::fine("workers", plan);
  }
  if (!on_cpu) check_room_for_nccl();
}

void check_memory(const cluster::Plan& plan, const cluster::MemoryBudget& budget) {
  cluster::expect_fit(plan);
  if (!plan.memory) return;
  Findings::fine("memory", fmt::format("a worker has {}, and with train.micro_batch = {} plans {}{}{}",
                                       amount(budget.bytes), plan.micro_batch, cluster::describe(*plan.memory),
                                       plan.reason.empty() ? "" : "; ", plan.reason));
}

/// `state` is the bytes of a checkpoint, or 0 if the workload cannot tell.
void check_disk(const fs::path& out, const Job& job, const Outline& outline, std::size_t state) {
  std::size_t model = 0;
  for (const auto& [name, type] : outline.model) model += type.bytes();
  const int checkpoints = job.checkpoint.keep + (job.checkpoint.best ? 1 : 0) + 1;  // One more is being written.
  const std::size_t needed = (checkpoints * (state > 0 ? state : model)) + model;

  fs::path folder = fs::absolute(out.empty() ? "." : out).lexically_normal();
  while (!fs::exists(folder)) folder = folder.parent_path();
  if (!fs::is_directory(folder) || access(folder.c_str(), W_OK | X_OK) != 0) {
    throw InputError(fmt::format("{} is no folder that you can write to; choose another --out", folder.string()));
  }
  const std::size_t free = fs::space(folder).available;
  const std::string room = fmt::format("{} has {} free, and {} checkpoints with the model take {}", folder.string(),
                                       amount(free), checkpoints, amount(needed));
  if (free < needed) throw InputError(room + "; make room, lower checkpoint.keep, or choose another --out");
  Findings::fine("disk", room);
}

void check_run_folder(const fs::path& out, const Config& config, const Outline& outline) {
  cluster::expect_own_folder(run::real_disk(), {out}, config, outline);
  if (cluster::RunLock::is_held({out})) {
    Findings::warning("run", fmt::format("a job is running in {0}; `troupe status {0}` shows it", out.string()));
  }
}

/// Returns the data's fingerprint, if the data can be read.
std::optional<std::uint64_t> check_job(const cluster::JobOptions& options, const std::vector<WorkerConfig>& workers,
                                       const TaskFactory& make_task, Findings& findings) {
  std::optional<Config> config;
  Job job;
  std::unique_ptr<Workload> workload;
  const bool loaded = findings.run("job", [&] {
    config = Config::load(options.file, options.overrides);
    job = cluster::read_job_for(run::real_disk(), {options.out}, *config);
    workload = make_task(*config).workload(*config);
    config->reject_unknown_keys();
    cluster::retention_of(*config, job, workload->outline());
  });
  if (!loaded) return std::nullopt;
  const Outline& outline = workload->outline();
  Findings::fine("job", fmt::format("{} is valid", options.file.string()));
  const std::string counts =
      fmt::format("{} samples to train on and {} to evaluate", outline.train_samples, outline.valid_samples);
  Findings::fine("data", fmt::format("{}, with the fingerprint {:016x}",
                                     outline.summary.empty() ? counts : outline.summary, outline.data_fingerprint));
  std::size_t state = 0;
  if (!workers.empty()) {
    findings.run("memory", [&] {
      const cluster::MemoryBudget budget = cluster::least_budget(workers);
      const cluster::Plan plan = cluster::choose_plan(*workload, job, budget);
      state = plan.state;
      check_memory(plan, budget);
    });
  }
  findings.run("disk", [&] { check_disk(options.out, job, outline, state); });
  if (std::error_code absent; fs::is_directory(options.out, absent)) {
    findings.run("run", [&] { check_run_folder(options.out, *config, outline); });
  }
  return outline.data_fingerprint;
}

void check_members(const actors::ClusterInfo& cluster_info, Findings& findings) {
  // NCCL's ports are its own secret, so of a GPU's worker only the host is known. There, a refusal is an answer too.
  constexpr std::uint16_t closed_port = 9;
  std::vector<actors::Endpoint> endpoints;
  for (const auto& [name, address] : cluster_info.addresses) {
    const bool has_port = address.starts_with('[') || std::ranges::count(address, ':') == 1;
    endpoints.push_back(has_port ? actors::Endpoint::parse(address) : actors::Endpoint{address, closed_port});
  }
  const std::vector<std::error_code> faults = cluster::knock(endpoints, std::chrono::seconds(3));
  int reached = 0;
  for (std::size_t i = 0; const auto& [name, address] : cluster_info.addresses) {
    if (!faults[i] || (endpoints[i].port == closed_port && faults[i] == std::errc::connection_refused)) {
      ++reached;
    } else {
      findings.problem("members", fmt::format("{} cannot be reached at {}: {}. Allow all TCP ports among the machines, "
                                              "or give its agent --advertise",
                                              name, address, faults[i].message()));
    }
    ++i;
  }
  if (reached > 0) Findings::fine("members", fmt::format("{} of {} workers can be reached", reached, endpoints.size()));
  if (endpoints.empty()) Findings::fine("members", "no worker has joined yet");
}

void check_cluster(const cluster::Meeting& meeting, std::optional<std::uint64_t> data, Findings& findings) {
  const std::string where = to_string(meeting.coordinator);
  actors::ClusterInfo cluster_info;
  try {
    cluster_info = cluster::request_info(meeting.coordinator, cluster::read_token(meeting.token_file));
  } catch (const InputError& refusal) {
    return findings.problem("coordinator", refusal.what());
  } catch (const Error& cause) {
    return findings.problem("coordinator",
                            fmt::format("{} cannot be reached: {}. Check that it runs, that its --listen "
                                        "is not on loopback, and that no firewall closes the port",
                                        where, cause.what()));
  }
  Findings::fine("coordinator", fmt::format("{} answers, and has the same token and build", where));
  if (data && *data != cluster_info.data) {
    findings.problem("data", fmt::format("the coordinator's has the fingerprint {:016x}; copy its data and job here",
                                         cluster_info.data));
  }
  check_members(cluster_info, findings);
}

}  // namespace

actors::Outcome doctor(const cluster::JobOptions& job, const cluster::LocalWorkers& local,
                       const cluster::Meeting& meeting, const TaskFactory& make_task) {
  Findings findings;
  Findings::fine("troupe", fmt::format("{}, build {}", TROUPE_VERSION, cluster::build_name()));
  std::vector<WorkerConfig> workers;
  if (check_devices(local, findings)) findings.run("workers", [&] { workers = cluster::plan_workers(local); });
  if (!workers.empty()) check_workers(workers);
  const auto data = job.file.empty() ? std::nullopt : check_job(job, workers, make_task, findings);
  if (meeting.coordinator != actors::Endpoint()) check_cluster(meeting, data, findings);

  const int problems = findings.problems();
  if (problems == 0) return {};
  return {actors::Outcome::Code::failed, fmt::format("found {} problem{}", problems, problems == 1 ? "" : "s")};
}

}  // namespace troupe::cli
