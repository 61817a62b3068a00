#include "cluster/memory.hpp"

#include <fmt/format.h>

#include "actors/worker/share_of_steps.hpp"
#include "troupe/core/error.hpp"

namespace troupe::cluster {
namespace {

/// For a checkpoint, one worker has the whole state in the host's memory three times: as a snapshot, as files, and as
/// their parcel. On a CPU, that comes out of all workers' room.
std::size_t share_of_saving(const Outline& outline, const Job& job, const MemoryPlan& plan, const Room& room) {
  if (room.device.kind != Device::Kind::cpu) return 0;
  std::size_t state = plan.optimizer * (job.train.strategy == Job::Strategy::sharded ? room.workers : 1);
  for (const auto& [name, type] : outline.model) state += type.bytes();
  return 3 * state / room.sharers;
}

/// What the job needs with this micro-batch, with a reserve for what no plan knows: a GPU's context, and the code and
/// scratch memory of the libraries.
std::size_t needed(const Workload& workload, Job job, std::int64_t micro_batch, const Room& room) {
  job.train.micro_batch = micro_batch;
  const auto plan = plan_memory(workload, job, room.workers);
  const std::size_t reserve = std::size_t{room.device.kind == Device::Kind::cuda ? 1536U : 256U} << 20;
  return plan ? plan->total() + share_of_saving(workload.outline(), job, *plan, room) + reserve : 0;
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

std::int64_t largest_micro_batch(const Workload& workload, Job job, const Room& room) {
  const std::int64_t wanted = *job.train.micro_batch;
  if (needed(workload, job, wanted, room) <= room.bytes) return wanted;
  if (const std::size_t least = needed(workload, job, 1, room); least > room.bytes) {
    throw InputError(fmt::format(
        "the job needs {} even for one sample at a time, and a worker has {} there; make the model smaller, or "
        "use fewer workers on that device",
        describe_need(least, room.device), amount(room.bytes)));
  }
  std::int64_t fits = 1;
  for (std::int64_t too_large = wanted; too_large - fits > 1;) {
    const std::int64_t middle = (fits + too_large) / 2;
    (needed(workload, job, middle, room) <= room.bytes ? fits : too_large) = middle;
  }
  const std::int64_t parts = (wanted + fits - 1) / fits;
  return (wanted + parts - 1) / parts;
}

void expect_room(const Workload& workload, const Job& job, const Room& room) {
  const std::int64_t fits = largest_micro_batch(workload, job, room);
  if (fits == *job.train.micro_batch) return;
  throw InputError(fmt::format(
      "with train.micro_batch = {} the job needs {}, and a worker has {} there; train.micro_batch = {} would fit",
      *job.train.micro_batch, describe_need(needed(workload, job, *job.train.micro_batch, room), room.device),
      amount(room.bytes), fits));
}

}  // namespace troupe::cluster
