#include "cli/plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>

#include "cluster/plan.hpp"
#include "run/json.hpp"
#include "troupe/core/detail/edition.hpp"
#include "troupe/core/error.hpp"
#include "troupe/jobs/detail/job_data.hpp"

namespace troupe::cli {
namespace {

cluster::MemoryBudget budget_of(const PlanOptions& options) {
  if (options.memory == 0) return cluster::least_budget(cluster::plan_workers(options.local));
  const std::string& devices = options.local.devices;
  const int listed = static_cast<int>(std::ranges::count(devices, ',')) + 1;
  return {.device = devices.empty() ? Device::cuda() : Device::parse(devices.substr(0, devices.find(','))),
          .bytes = options.memory,
          .workers = options.local.workers > 0 ? options.local.workers : listed};
}

run::Json bytes_by_kind(const cluster::Plan& plan) {
  const MemoryPlan memory = plan.memory.value_or(MemoryPlan());
  return {{"parameters", memory.parameters},       {"gradients", memory.gradients}, {"optimizer", memory.optimizer},
          {"activations", memory.activations},     {"data", memory.data},           {"runtime", plan.runtime},
          {"total", memory.total() + plan.runtime}};
}

run::Json json_of(const cluster::Plan& plan) {
  return {{"fits", plan.fits},
          {"strategy", std::string(name_of(plan.sharding.strategy))},
          {"copies", plan.sharding.copies},
          {"recompute", plan.sharding.activation_budget > 0},
          {"extra_computation", plan.recomputation},
          {"micro_batch", plan.micro_batch},
          {"bytes", bytes_by_kind(plan)},
          {"checkpoint_bytes", plan.state},
          {"reason", plan.reason}};
}

void print_plan(const cluster::Plan& plan, const cluster::MemoryBudget& budget) {
  const auto row = [](std::string_view name, const auto& value) { fmt::println("{:<14}{}", name, value); };
  row("fits", fmt::format("{}, on {} {} worker{} with {}{}", plan.fits ? "yes" : "no", budget.workers,
                          budget.device.kind == Device::Kind::cpu ? "CPU" : "GPU", budget.workers == 1 ? "" : "s",
                          cluster::amount(budget.bytes), budget.workers == 1 ? "" : " each"));
  row("strategy", name_of(plan.sharding.strategy));
  if (plan.sharding.has_owners()) row("copies", plan.sharding.copies);
  if (plan.sharding.activation_budget > 0) row("recompute", "yes, for " + cluster::describe_recomputation(plan));
  row("micro_batch", plan.micro_batch);
  if (plan.fits && !plan.reason.empty()) row("why", plan.reason);
  row("a checkpoint", cluster::amount(plan.state));
  fmt::println("\none worker takes");
  const run::Json bytes = bytes_by_kind(plan);
  for (const auto& kind : bytes.items()) {
    fmt::println("  {:<12}{:>10}", kind.key(), cluster::amount(kind.value().get<std::size_t>()));
  }
}

}  // namespace

std::size_t parse_memory(std::string_view text) {
  // A letter alone is binary, as it is for Slurm and Docker. "Gi" is Kubernetes' spelling.
  const std::map<std::string_view, double> units{{"m", 0x1p20}, {"mi", 0x1p20}, {"mib", 0x1p20}, {"mb", 1e6},
                                                 {"g", 0x1p30}, {"gi", 0x1p30}, {"gib", 0x1p30}, {"gb", 1e9},
                                                 {"t", 0x1p40}, {"ti", 0x1p40}, {"tib", 0x1p40}, {"tb", 1e12}};
  double count = 0;
  const char* const after_count = std::from_chars(text.data(), text.data() + text.size(), count).ptr;
  std::string unit(text.substr(after_count - text.data()));
  unit.erase(0, unit.find_first_not_of(' '));
  for (char& letter : unit) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  const double bytes = units.contains(unit) ? count * units.at(unit) : 0;
  if (bytes >= 1 && bytes <= 0x1p60) return static_cast<std::size_t>(bytes);
  throw InputError(
      fmt::format("--memory is {:?}, expected each worker's memory with its unit, such as 80GiB or 24GB", text));
}

void show_plan(const PlanOptions& options, const TaskFactory& make_task) {
  Config config = Config::load(options.job, options.overrides);
  const Job job = Job::read(config);
  detail::use_edition(job.edition);
  const cluster::MemoryBudget budget = budget_of(options);
  config.set(detail::planned_key, true);
  const auto workload = make_task(config).workload(config);
  config.reject_unknown_keys();

  const cluster::Plan plan = cluster::choose_plan(*workload, job, budget);
  if (!plan.memory) throw InputError("this task cannot tell its memory before it runs, so there is nothing to plan");
  if (options.json) {
    fmt::print("{}", run::to_text(json_of(plan)));
  } else {
    print_plan(plan, budget);
  }
  if (std::fflush(stdout) != 0) throw Error("cannot write the output");
  cluster::expect_fit(plan);
}

}  // namespace troupe::cli
