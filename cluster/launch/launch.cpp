#include "cluster/launch/launch.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "actors/agent/agent.hpp"
#include "actors/runtime/real/children.hpp"
#include "actors/runtime/real/environment.hpp"
#include "cluster/coordinator.hpp"
#include "cluster/launch/build_name.hpp"
#include "cluster/launch/loading.hpp"
#include "cluster/launch/run_disk.hpp"
#include "cluster/launch/run_lock.hpp"
#include "cluster/launch/signals.hpp"
#include "cluster/launch/token.hpp"
#include "cluster/open_run.hpp"
#include "cluster/worker.hpp"
#include "run/final_model.hpp"
#include "troupe/core/detail/edition.hpp"
#include "troupe/core/detail/partial_file.hpp"
#include "troupe/core/detail/topology.hpp"
#include "troupe/core/error.hpp"

namespace troupe::cluster {

using namespace actors;
using namespace std::chrono_literals;

namespace {

Outcome run_to_the_end(RealEnvironment& environment) {
  Outcome outcome = environment.run();
  environment.join();
  return outcome;
}

LoadedJob load_job(const std::string& text, const WorkerConfig& worker_config, const TaskFactory& make_task) {
  std::vector<std::string> overrides;
  if (!worker_config.data_path.empty()) overrides.push_back("data.path=" + worker_config.data_path);
  const Config config = Config::parse(text, "job.toml", overrides);
  const Job job = Job::read(config);
  detail::use_edition(job.edition);
  return {job, make_task(config).workload(config)};
}

}  // namespace

// Checks what is cheapest first, and starts the local workers before it loads the data, which takes longest.
Outcome host(const JobOptions& options, const Hosting& hosting, const TaskFactory& make_task) {
  const QuitOnSignal while_loading;
  const auto environment = RealEnvironment::make();
  std::optional<RunDisk> disk;
  std::optional<Coordinator> coordinator;

  const Config config = Config::load(options.file, options.overrides);
  const RunFolder folder{options.out};
  std::optional<Branch> branch;
  if (!options.from.path.empty()) branch.emplace(options.from, folder);
  const Job job = read_job_for(environment->disk(), branch ? branch->predecessor() : folder, config);
  RunLock::expect_free(folder);
  const std::string token = hosting.token.value_or(environment->secret());
  auto listener = environment->listen(hosting.listen, token);
  const auto web = environment->listen_for_http(options.metrics);
  const std::string build = build_name();

  Quorum quorum{hosting.min_workers, hosting.min_workers, hosting.local_workers && hosting.machines == 1};
  std::optional<MemoryBudget> budget;
  Spawned<Agent> agent(*environment, "agent");
  if (hosting.local_workers) {
    std::vector<WorkerConfig> workers = plan_workers(*hosting.local_workers);
    quorum.expected = static_cast<int>(workers.size()) * hosting.machines;
    budget = least_budget(workers);
    for (WorkerConfig& worker : workers) worker.shares_disk = true;
    const Address<Outcome> end_job_on_failure([&](const Outcome& outcome) {
      if (!outcome.is_error()) return;
      const auto job_end = coordinator->address();  // Other machines may still have the state, which is saved first.
      hosting.machines > 1 ? job_end.send(Stop{outcome.message, outcome.code}) : job_end.send(outcome);
    });
    agent.start(end_job_on_failure, Agent::Options{build, listener->endpoint(), token, std::move(workers), true});
  }
  if (hosting.invite) hosting.invite(listener->endpoint(), token);

  std::shared_ptr<const Workload> workload;
  load_with_lobby(*environment, listener, token, [&] {
    workload = make_task(config).workload(config);
    config.reject_unknown_keys();
    disk.emplace(folder);
    if (branch) environment->console().say(branch->prepare(config, job, workload->outline(), environment->secret()));
  });
  end_on_signal(*environment, [&](std::string_view signal) {
    coordinator->address().send(Stop{fmt::format("stopped by {}", signal)});
  });
  environment->use_disk(*disk);
  auto opened = open_run(*environment, {folder, config, job, std::move(workload), quorum.expected, build, budget});
  if (!opened)
    return {.message = fmt::format("this run has finished; the model is in {}",
                                   model_path(environment->disk(), folder).string())};
  for (const std::string& line : summary_of(opened->run.workload->outline())) environment->console().say(line);
  if (!hosting.local_workers) quorum.expected = std::max(quorum.expected, opened->survivors);

  const std::string metrics_url = fmt::format("http://{}/metrics", to_string(web->endpoint()));
  coordinator.emplace(*environment, std::move(opened->run),
                      Coordinator::Options{build, quorum, listener.get(), metrics_url, options.trace});
  web->serve([&](std::string_view path) { return coordinator->page(path); });
  if (!quorum.local) {
    const Endpoint bound = listener->endpoint();  // Many systems resolve their own name to 127.0.1.1.
    environment->console().say(fmt::format("listening on {}{}", to_string(bound),
                                           is_loopback(bound.host) ? ", which only this machine can reach" : ""));
  }
  if (!is_loopback(web->endpoint().host)) close_output_to_others();
  environment->console().say(fmt::format("watch it at {}, or scrape {}", web->url(), metrics_url));
  return run_to_the_end(*environment);
}

Outcome serve_as_agent(const Endpoint& coordinator, const std::string& token, const LocalWorkers& local,
                       const std::function<std::optional<Outcome>()>& ended) {
  const auto environment = RealEnvironment::make();
  Spawned<Agent> agent(*environment, "agent");
  end_on_signal(*environment, [&](std::string_view) { agent.send(Leave{}); });
  agent.start(environment->root(), Agent::Options{build_name(), coordinator, token, plan_workers(local)});
  const auto strand = environment->make_strand(Thread::own);
  const std::function<void()> look = [&] {
    const auto outcome = ended();
    outcome ? environment->root().send(*outcome) : strand->post_after(1s, look);
  };
  if (ended) strand->post(look);
  return run_to_the_end(*environment);
}

WorkerConfig begin_as_worker() {
  WorkerConfig worker_config = std::get<WorkerConfig>(decode(read_worker_config()).value());
  detail::pin_to(worker_config.cpus);
  return worker_config;
}

Outcome run_worker(const WorkerConfig& worker_config, const TaskFactory& make_task, bool ends_process,
                   const std::stop_token& stop) {
  try {
    const auto environment = RealEnvironment::make();
    const Worker worker(*environment,
                        {.worker_config = worker_config,
                         .build = build_name(),
                         .device = describe(Device::parse(worker_config.hello.device)),
                         .load = [&](const std::string& job) { return load_job(job, worker_config, make_task); },
                         .make_transport = collective::make_transport,
                         .host_memory = host_memory_beside(Device::parse(worker_config.hello.device)),
                         .load_progress = detail::writing_progress});
    if (ends_process) exit_worker(environment->run());
    const std::stop_callback end(stop,
                                 [&] { environment->root().send(Outcome{Outcome::Code::failed, "was stopped"}); });
    return run_to_the_end(*environment);
  } catch (const std::exception& error) {
    return Outcome::of(error);
  }
}

void serve_as_worker(const TaskFactory& make_task) {
  exit_worker(run_worker(begin_as_worker(), make_task, /*ends_process=*/true));
}

}  // namespace troupe::cluster
