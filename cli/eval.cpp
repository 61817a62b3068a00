#include <fmt/ranges.h>

#include <future>
#include <mutex>

#include "cli/trained_run.hpp"
#include "run/json.hpp"
#include "run/schedule.hpp"
#include "troupe/core/detail/edition.hpp"
#include "troupe/core/detail/terminal.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/preparation.hpp"
#include "troupe/jobs/detail/job_data.hpp"

namespace troupe::cli {
namespace {

/// What is evaluated.
struct Subject {
  Job job;
  std::unique_ptr<Workload> workload;
  Step step;
  std::optional<ReplicaState> state;  ///< Unset where the workload starts from the right one.
};

void print_notes(const std::vector<std::string>& notes) {
  for (const std::string& note : notes) fmt::println(stderr, "{}", detail::without_controls(note));
}

/// A workload wants samples to train on, so the data stands in for them as well.
std::unique_ptr<Workload> workload_on(const std::filesystem::path& data, detail::TracedTask task,
                                      const Config& config) {
  if (!task.data.preparation) throw InputError("--data needs a task whose data comes from files");
  task.data.train = task.data.valid = task.data.preparation->labelled(data);
  print_notes(task.data.valid->notes());
  return task.workload(config);
}

/// A quantized model must have its values before it is traced. Any other gets them afterwards, so that the outline
/// takes no second checksum of their files.
template <class MakeWorkload>
std::unique_ptr<Workload> with_weights(const TrainedRun& run, const nn::Module& model, const MakeWorkload& make) {
  if (run.is_quantized()) run.attach_to(model);
  std::unique_ptr<Workload> workload = make();
  if (!run.is_quantized()) run.attach_to(model);
  return workload;
}

void set_own_workload(const TrainedRun& run, const EvalOptions& options, Subject& subject) {
  const Task task = run.task(options.overrides);
  if (const detail::TracedTask* const traced = detail::TracedTask::of(task)) {
    subject.workload = with_weights(run, traced->model, [&] { return traced->workload(run.config()); });
    return;
  }
  if (run.is_quantized()) throw InputError("a quantized model needs a task that is made of Troupe's own modules");
  subject.workload = task.workload(run.config());
  subject.state = ReplicaState{run.weights(subject.workload->frozen(subject.job))};
}

Subject trained(const EvalOptions& options, const TaskFactory& make_task) {
  const TrainedRun run(options.run, make_task);
  const bool has_episodes = run.config().entries().contains("eval.episodes");
  for (const std::string& setting : options.overrides) {
    if (has_episodes && (setting.starts_with("eval.episodes=") || setting.starts_with("data.max_steps="))) continue;
    throw InputError("--set is for a job file; a run's model is evaluated as it is");
  }
  if (run.is_quantized() && run.config().find<std::string>("data.kind") == "preferences")
    throw InputError("a quantized model has no reference for DPO to compare with; score its run");
  Subject subject{.job = Job::read(run.config()), .step = run.step()};
  if (!options.data.empty()) {
    const detail::TracedTask task = run.parts();
    subject.workload = with_weights(run, task.model, [&] { return workload_on(options.data, task, run.config()); });
    return subject;
  }
  try {
    set_own_workload(run, options, subject);
    run.expect_own_data(subject.workload->outline());
  } catch (const InputError& error) {
    if (has_episodes) throw;
    throw InputError(fmt::format("{}; to score the run without its job's files, name data with --data", error.what()));
  }
  return subject;
}

Subject untrained(const EvalOptions& options, const TaskFactory& make_task) {
  if (options.run.best) throw InputError("--best needs a run folder, and this is a job file");
  Config config = Config::load(options.run.folder, options.overrides);
  if (!options.data.empty()) config.set(detail::other_data_key, true);
  Subject subject{Job::read(config)};
  detail::use_edition(subject.job.edition);
  const Task task = make_task(config);
  subject.workload = task.workload(config);
  config.reject_unknown_keys();
  print_notes(subject.workload->outline().notes);
  if (!options.data.empty()) {
    const detail::TracedTask* const traced = detail::TracedTask::of(task);
    subject.workload = workload_on(options.data, traced != nullptr ? *traced : detail::TracedTask(), config);
  }
  constexpr std::int64_t modest = 8;
  subject.job.train.micro_batch = subject.job.train.micro_batch.value_or(std::min(subject.job.train.batch, modest));
  return subject;
}

/// Each worker is a thread with a replica of its own. The portions' tallies are added in order, whoever took them.
Tally tally_of(const Subject& subject, const std::vector<actors::WorkerConfig>& workers) {
  const run::RunSchedule schedule(subject.job, subject.workload->outline());
  Tally total;
  std::map<std::int64_t, Tally> early;
  std::int64_t added = 0;
  std::mutex adding;
  const auto add = [&](std::int64_t portion, Tally tally) {
    const std::scoped_lock lock(adding);
    early.emplace(portion, std::move(tally));
    for (; early.contains(added); ++added) total += early.extract(added).mapped();
  };

  std::atomic<std::int64_t> next = 0;
  const auto work = [&](const actors::WorkerConfig& worker) {
    auto replica = subject.workload->make_replica(subject.job,
                                                  {.device = Device::parse(worker.hello.device),
                                                   .threads = worker.threads > 0 ? worker.threads : worker.fair_threads,
                                                   .training = false});
    if (subject.state) replica->restore(*subject.state);
    for (std::int64_t i = next++; i < schedule.portions(); i = next++) {
      Tally tally;
      for (const Range samples : schedule.micro_batches_of(i)) tally += replica->evaluate(samples);
      add(i, std::move(tally));
    }
    return replica;  // Freeing it now could wait for the whole GPU, which spoils a graph that another thread records.
  };
  std::vector<std::future<std::unique_ptr<Replica>>> threads;
  threads.reserve(workers.size());
  for (const actors::WorkerConfig& worker : workers) threads.push_back(std::async(std::launch::async, work, worker));
  for (const auto& thread : threads) thread.wait();
  for (auto& thread : threads) thread.get();
  return total;
}

void write_episode(const EvalOptions& options, const TaskFactory& make_task) {
  if (options.episode.extension() != ".gif") throw InputError("--episode writes a GIF, so its name must end in .gif");
  const TrainedRun run(options.run, make_task);
  const detail::TracedTask task = run.parts();
  if (!task.collection || !task.collection->write_episode) throw InputError("--episode is for a job with environments");
  run.attach_to(task.model);
  task.collection->write_episode(options.episode);
  fmt::println(stderr, "wrote an episode to {}", options.episode.string());
}

}  // namespace

void evaluate(const EvalOptions& options, const TaskFactory& make_task) {
  if (!options.episode.empty()) write_episode(options, make_task);
  const std::vector<actors::WorkerConfig> workers = cluster::plan_workers(options.local);
  std::error_code absent;
  Subject subject =
      is_directory(options.run.folder, absent) ? trained(options, make_task) : untrained(options, make_task);
  subject.job.train.sharding = {Job::Strategy::allreduce, 1};  // Each thread has the whole model.
  const Outline& outline = subject.workload->outline();
  if (outline.valid_samples == 0) throw InputError("this job has no validation data; name some with --data");
  const Tally tally = tally_of(subject, workers);
  for (const SampleFault& damage : tally.damaged)
    print_notes({fmt::format("warning: {}; it is left out", damage.fault)});
  const auto scores = subject.workload->report(tally);

  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  run::Json event{{"event", "eval"}, {"step", subject.step.number}, {"time", now.count()}, {"samples", tally.samples}};
  std::string line = fmt::format("step {}  samples {}", subject.step.number, tally.samples);
  for (const Outline::Metric& metric : outline.metrics) {
    event[metric.name] = scores.at(metric.name);
    line += fmt::format("  {} {:.6g}", metric.name, scores.at(metric.name));
  }
  for (const auto& [name, rows] : subject.workload->tables(tally)) {
    event[name] = rows;
    line += "\n" + name;
    for (const auto& row : rows) line += fmt::format("\n{:6}", fmt::join(row, " "));
  }
  fmt::print("{}", options.json ? run::to_text(event) : line + "\n");
}

}  // namespace troupe::cli
