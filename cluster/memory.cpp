#include "cluster/memory.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "actors/worker/share_of_steps.hpp"
#include "troupe/core/error.hpp"

namespace troupe::cluster {
namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20;
constexpr std::size_t gibibyte = std::size_t{1} << 30;

std::int64_t share_of(std::int64_t count, std::int64_t parts) { return (count + parts - 1) / parts; }

/// For a checkpoint, one worker has the whole state in the host's memory three times: as a snapshot, as files, and as
/// their parcel.
std::size_t bytes_to_save(const Outline& outline, const Job& job, const MemoryPlan& plan, const MemoryBudget& budget) {
  std::size_t state = plan.optimizer * (job.train.strategy == Job::Strategy::sharded ? budget.workers : 1);
  for (const auto& [name, type] : outline.model) state += type.bytes();
  return 3 * state;
}

/// What no plan knows. On a GPU that is the driver's own share, the context, the libraries' code, a convolution's
/// scratch memory, and NCCL's buffers, of which larger cards with more links have more.
std::size_t reserve_in(const MemoryBudget& budget, const Job& job) {
  if (budget.device.kind == Device::Kind::cpu) return 256 * mebibyte;
  // A run of the first edition has fitted its micro-batch beside less, and cannot change it.
  return job.edition == 1 ? 1536 * mebibyte : (2 * gibibyte) + (budget.bytes / 40);
}

/// What the job needs on the device with this micro-batch. On a CPU, saving comes out of all workers' budget.
std::size_t needed(const Workload& workload, Job job, std::int64_t micro_batch, const MemoryBudget& budget) {
  job.train.micro_batch = micro_batch;
  const auto plan = plan_memory(workload, job, budget.workers);
  if (!plan) return 0;
  const bool on_cpu = budget.device.kind == Device::Kind::cpu;
  const std::size_t saving = on_cpu ? bytes_to_save(workload.outline(), job, *plan, budget) / budget.sharers : 0;
  return plan->total() + saving + reserve_in(budget, job);
}

void expect_fit_on_host(const Workload& workload, Job job, const MemoryBudget& budget) {
  if (!budget.host_bytes) return;
  job.train.micro_batch = 1;
  const auto plan = plan_memory(workload, job, budget.workers);
  constexpr std::size_t libraries = gibibyte;
  const std::size_t need = plan ? bytes_to_save(workload.outline(), job, *plan, budget) + libraries : 0;
  if (need <= *budget.host_bytes) return;
  throw InputError(fmt::format(
      "saving this job takes {} of the machine's own memory, beside the GPU's, and it may use {}; give the job more",
      amount(need), amount(*budget.host_bytes)));
}

/// The largest size up to `wanted` that fits, among those that cut `wanted` into equal parts as nearly as can be; or 1.
std::int64_t largest_part(std::int64_t wanted, const std::function<bool(std::int64_t)>& fits) {
  if (fits(wanted)) return wanted;
  std::int64_t fitting = 1;
  for (std::int64_t too_large = wanted; too_large - fitting > 1;) {
    const std::int64_t middle = (fitting + too_large) / 2;
    (fits(middle) ? fitting : too_large) = middle;
  }
  return share_of(wanted, share_of(wanted, fitting));
}

/// As in "7.1 GiB on cuda:0".
std::string describe_need(std::size_t bytes, const Device& device) {
  return fmt::format("{} on {}{}", amount(bytes), to_string(device),
                     device.kind == Device::Kind::cpu ? " (with the room to save a checkpoint)" : "");
}

}  // namespace

std::optional<MemoryPlan> plan_memory(const Workload& workload, const Job& job, int workers) {
  const Timeline timeline(job, workload.outline().train_samples);
  auto plan = workload.memory(job, actors::buffers_needed(timeline, job.train.exact));
  if (plan && job.train.strategy == Job::Strategy::sharded) plan->optimizer /= workers;
  return plan;
}

std::string amount(std::size_t bytes) {
  const double mebibytes = static_cast<double>(bytes) / (1 << 20);
  return mebibytes < 1024 ? fmt::format("{:.1f} MiB", mebibytes) : fmt::format("{:.1f} GiB", mebibytes / 1024);
}

std::string describe(const MemoryPlan& plan) {
  return fmt::format("{}: parameters {}, gradients {}, optimizer {}, activations {}, data {}", amount(plan.total()),
                     amount(plan.parameters), amount(plan.gradients), amount(plan.optimizer), amount(plan.activations),
                     amount(plan.data));
}

std::int64_t default_micro_batch(const Workload& workload, Job job, int workers,
                                 const std::optional<MemoryBudget>& budget) {
  const std::int64_t batch = job.train.batch;
  if (!workload.outline().micro_batch_matters) {
    job.train.micro_batch = share_of(batch, workers);
    return budget ? largest_micro_batch(workload, job, *budget) : *job.train.micro_batch;
  }
  // Enough parts for the eight GPUs of a machine, enough samples for BatchNorm, and little enough for a laptop.
  const std::int64_t parts = std::clamp<std::int64_t>(batch / 32, 1, 8);
  job.train.micro_batch = largest_part(share_of(batch, parts), [&](std::int64_t size) {
    job.train.micro_batch = size;
    return plan_memory(workload, job).value_or(MemoryPlan()).activations <= 4 * gibibyte;
  });
  if (budget) expect_fit(workload, job, *budget);
  return *job.train.micro_batch;
}

std::int64_t largest_micro_batch(const Workload& workload, const Job& job, const MemoryBudget& budget) {
  const auto fits = [&](std::int64_t size) { return needed(workload, job, size, budget) <= budget.bytes; };
  const std::int64_t size = largest_part(*job.train.micro_batch, fits);
  if (size == 1 && !fits(1)) {
    throw InputError(fmt::format(
        "the job needs {} even for one sample at a time, and a worker has {} there; make the model smaller, or "
        "use fewer workers on that device",
        describe_need(needed(workload, job, 1, budget), budget.device), amount(budget.bytes)));
  }
  expect_fit_on_host(workload, job, budget);
  return size;
}

void expect_fit(const Workload& workload, const Job& job, const MemoryBudget& budget) {
  const std::int64_t fits = largest_micro_batch(workload, job, budget);
  if (fits == *job.train.micro_batch) return;
  throw InputError(fmt::format(
      "with train.micro_batch = {} the job needs {}, and a worker has {} there; train.micro_batch = {} would fit",
      *job.train.micro_batch, describe_need(needed(workload, job, *job.train.micro_batch, budget), budget.device),
      amount(budget.bytes), fits));
}

}  // namespace troupe::cluster
