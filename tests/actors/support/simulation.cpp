#include "tests/actors/support/simulation.hpp"

#include <fmt/format.h>

#include <sstream>

#include "actors/agent/agent.hpp"
#include "cluster/coordinator.hpp"
#include "cluster/open_run.hpp"
#include "cluster/worker.hpp"
#include "run/json.hpp"
#include "troupe/store/safetensors.hpp"

namespace troupe::toy {

using namespace actors;

namespace {

constexpr std::string_view job_file = R"(
train = { steps = 30, batch = 8, micro_batch = 2, exact = true }
cluster = { dead_after = "1s", stuck_after = "4s", patience = "60s" }
)";

Endpoint head() { return {"head", 7070}; }

struct CoordinatorProcess {
  std::unique_ptr<Listener> listener;
  std::optional<cluster::Coordinator> coordinator;
};

}  // namespace

Simulation::Simulation(std::uint64_t seed, std::vector<std::string> settings)
    : settings(std::move(settings)), world_(seed) {
  world_.worker_program = [this](const Bytes& worker_config) { return worker_program(worker_config); };
}

Simulation::Process& Simulation::start_coordinator() {
  course_.reset();
  return world_.start("head", [this, config = config(), toy = toy, build = build, token = token](Process& process) {
    auto [job, workload] = load(config, toy);
    config.reject_unknown_keys();
    auto self = std::make_shared<CoordinatorProcess>(process.listen(head(), token));
    auto opened = cluster::open_run(process, {folder_, config, job, std::move(workload), min_workers});
    if (!opened) return process.root().send(Outcome{.message = "it had finished"}), self;

    const Quorum quorum{min_workers, std::max({min_workers, expected_workers, opened->survivors})};
    auto& coordinator = self->coordinator.emplace(
        process, std::move(opened->run), cluster::Coordinator::Options{build, quorum, self->listener.get(), "", trace});
    on_terminate_[process.pid()] = [&] { coordinator.address().send(Stop{"stopped by SIGTERM"}); };
    page_ = [&](std::string_view path) { return coordinator.page(path).value(); };
    return self;
  });
}

Simulation::Process& Simulation::start_agent(const std::string& machine, int workers) {
  machines_[machine] = {build, toy};
  const WorkerConfig worker_config{.hello = {.device = to_string(device), .nccl = nccl},
                                   .threads = threads,
                                   .memory = memory,
                                   .shares_disk = machine == "head"};
  return world_.start(machine, [this, options = Agent::Options{build, head(), token,
                                                               std::vector(workers, worker_config)}](Process& process) {
    const auto agent = std::make_shared<Spawned<Agent>>(process, "agent");
    agent->start(process.root(), options);
    on_terminate_[process.pid()] = [&agent = *agent] { agent.send(Leave{}); };
    return agent;
  });
}

simulated::World::Program Simulation::worker_program(const Bytes& worker_config) {
  return [this, worker_config = std::get<WorkerConfig>(decode(worker_config).value())](Process& process) {
    worker_pids_.insert(process.pid());
    auto [its_build, its_toy] = machines_.at(process.host());
    its_toy.on_accumulate = [&](MicroBatch micro_batch) {
      process.spend(world_.schedule().up_to(2 * micro_batch_time));
      on_accumulate(process, micro_batch);
    };
    its_toy.on_act = [&](Step step, std::int64_t group) {
      process.spend(world_.schedule().up_to(2 * micro_batch_time));
      on_act(process, step, group);
    };
    its_toy.on_update = [&](Step step, const std::map<std::int64_t, float*>& weights) {
      if (step < furthest_) ++replayed_;
      furthest_ = std::max(furthest_, step);
      const std::string whose = fmt::format("pid {}", process.pid());
      for (const auto& [i, weight] : weights) check_weight(step, i, *weight, whose);
      if (!weights.empty()) on_update(process, step, *weights.begin()->second);
    };
    const auto slow_load = [this, &process, its_toy](const std::string& job) {
      process.spend(load_time);
      return load(Config::parse(job), its_toy);
    };
    DeviceInfo info{.device = Device::parse(worker_config.hello.device), .arithmetic = arithmetic_on(process.host())};
    info.name = device_name;
    if (info.device.kind == Device::Kind::cuda) info.identity = process.host();
    return std::make_shared<cluster::Worker>(
        process,
        cluster::Worker::Options{.worker_config = worker_config,
                                 .build = its_build,
                                 .device = info,
                                 .load = slow_load,
                                 .make_transport = [&](const auto&) { return fabric_.make_transport(process); },
                                 .load_progress =
                                     [this, start = process.now()] {
                                       return std::min(world_.schedule().now() - start, load_progress).count();
                                     }});
  };
}

void Simulation::terminate(Process& process) {
  if (process.alive()) on_terminate_.contains(process.pid()) ? on_terminate_.at(process.pid())() : process.kill();
}

std::vector<Simulation::Process*> Simulation::workers(const std::string& machine) const {
  std::vector<Process*> found = world_.processes();
  std::erase_if(found, [&](Process* process) {
    return !worker_pids_.contains(process->pid()) || (!machine.empty() && process->host() != machine);
  });
  return found;
}

bool Simulation::run_until(const std::function<bool()>& done) {
  return world_.schedule().run_until(done, std::chrono::minutes(10));
}

bool Simulation::run_until_step(std::int64_t step) {
  return run_until([&] { return furthest_.number >= step; });
}

bool Simulation::run_until_ended(const Process& process) {
  return run_until([&] { return !process.alive(); });
}

Status Simulation::status() { return Status::read(disk(), folder_).value_or(Status()); }

std::vector<Event> Simulation::events(std::string_view kind) {
  std::vector<Event> found;
  std::istringstream lines{std::string(text_of(disk().read_all(folder_.log())))};
  for (std::string line; std::getline(lines, line);) {
    const Json json = Json::parse(line);
    if (json.at("event").get<std::string>() != kind) continue;
    Event& event = found.emplace_back(numbers_of(json));
    for (const auto& [key, value] : json.items()) {
      if (value.is_string()) event.texts[key] = value.get<std::string>();
      if (value == true) event.numbers[key] = 1;
    }
  }
  return found;
}

std::string Simulation::transcript() const {
  std::string text;
  for (const auto& [time, pid, line] : world_.transcript) {
    text += fmt::format("{:.6f} [{}] {}\n", to_seconds(time.time_since_epoch()), pid, line);
  }
  return text;
}

std::string Simulation::verdict() {
  if (!first_fault_.empty()) return first_fault_;
  if (!disk().size(folder_.model())) return "there is no model";
  const auto [job, workload] = load(config(), toy);
  const RunSchedule schedule(job, workload->outline());
  const std::vector<float> model = weights_of(safetensors::decode(disk().read_all(folder_.model()), ""));
  for (std::int64_t i = 0; i < std::ssize(model); ++i) check_weight(course().model, i, model[i], "the model");

  const std::vector<Event> steps = events("step");
  const std::vector<Event> evaluations = events("eval");
  if (std::ssize(steps) != course().end.number) return fmt::format("the log has {} steps", steps.size());
  auto evaluation = evaluations.begin();
  for (int step = 1; step <= std::ssize(steps); ++step) {
    const auto& logged = steps[step - 1].numbers;
    if (logged.at("step") != step) return fmt::format("step {} is logged in the place of {}", logged.at("step"), step);
    if (!agree(static_cast<float>(logged.at("loss")), course().results[step].loss) ||
        !agree(static_cast<float>(logged.at("grad_norm")), course().results[step].gradient_norm)) {
      return fmt::format("step {} has the wrong loss or norm", step);
    }
    if (!schedule.evaluates_at(Step{step})) continue;
    if (evaluation == evaluations.end() || evaluation->numbers.at("step") != step ||
        evaluation->numbers.at("samples") !=
            static_cast<double>(toy.valid_samples - std::ssize(toy.damaged_valid_samples)) ||
        std::abs(evaluation->numbers.at("loss") - course().valid_losses[step]) > (exact_ ? 1e-12 : 1e-5)) {
      return fmt::format("the evaluation of step {} is missing or wrong", step);
    }
    ++evaluation;
  }
  return evaluation == evaluations.end() ? first_fault_ : "the log has too many evaluations";
}

Config Simulation::config() const { return Config::parse(job_file, "job.toml", settings); }

const Course& Simulation::course() {
  if (!course_) {
    course_ = train_plainly(config(), toy);
    exact_ = Job::read(config()).train.exact;
  }
  return *course_;
}

bool Simulation::agree(double value, double expected) {
  return std::isnan(expected) ? std::isnan(value) : std::abs(value - expected) <= (exact_ ? 0 : 1e-5);
}

void Simulation::check_weight(Step step, std::int64_t index, float weight, std::string_view whose) {
  if (!first_fault_.empty() || agree(weight, course().weights.at(step.number).at(index))) return;
  first_fault_ = fmt::format("{} has the wrong weights after step {}", whose, step.number);
}

}  // namespace troupe::toy
