#include "cluster/memory.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace troupe::cluster {
namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20;

/// Shards are placed whole, so one worker may have one more than its even share.
double owned_share(const MemoryNeeds& needs, const Job::Sharding& sharding, int copies, int workers) {
  if (!sharding.has_owners() || sharding.strategy == Job::Strategy::central) return 1;
  return std::min(1.0, (static_cast<double>(copies) / workers) + needs.largest_shard);
}

MemoryPlan memory_with(const MemoryNeeds& needs, double share) {
  const auto sum = [&](std::size_t MemoryPlan::* kind) {
    return needs.base.*kind + static_cast<std::size_t>(share * static_cast<double>(needs.shards.*kind));
  };
  return {sum(&MemoryPlan::parameters), sum(&MemoryPlan::gradients), sum(&MemoryPlan::optimizer),
          sum(&MemoryPlan::activations), sum(&MemoryPlan::data)};
}

/// Each worker that has state copies an equal part of it to the host, and has some pieces in flight.
std::size_t bytes_to_save(const MemoryNeeds& needs, const Job::Sharding& sharding, int workers) {
  const int savers = sharding.strategy == Job::Strategy::central ? std::min(sharding.copies, workers) : workers;
  return (needs.state / savers) + std::min(needs.state, 256 * mebibyte);
}

/// What no plan knows. On a GPU that is the driver's own share, the context, the libraries' code, a convolution's
/// scratch memory, and NCCL's buffers, of which larger cards with more links have more.
std::size_t reserve_in(const MemoryBudget& budget, int edition) {
  if (budget.device.kind == Device::Kind::cpu) return 256 * mebibyte;
  // A run of the first edition has fitted its micro-batch beside less, and cannot change it.
  return edition == 1 ? 1536 * mebibyte : (2048 * mebibyte) + (budget.bytes / 40);
}

}  // namespace

std::string amount(std::size_t bytes) {
  const double mebibytes = static_cast<double>(bytes) / (1 << 20);
  return mebibytes < 1024 ? fmt::format("{:.1f} MiB", mebibytes) : fmt::format("{:.1f} GiB", mebibytes / 1024);
}

std::string describe(const MemoryPlan& plan) {
  return fmt::format("{}: parameters {}, gradients {}, optimizer {}, activations {}, data {}", amount(plan.total()),
                     amount(plan.parameters), amount(plan.gradients), amount(plan.optimizer), amount(plan.activations),
                     amount(plan.data));
}

Footprint footprint_of(const MemoryNeeds& needs, const Job::Sharding& sharding, int edition,
                       const MemoryBudget& budget) {
  const bool on_cpu = budget.device.kind == Device::Kind::cpu;
  const double share = owned_share(needs, sharding, sharding.copies, budget.workers);
  const double sums = owned_share(needs, sharding, 1, budget.workers) * static_cast<double>(needs.sums);
  Footprint footprint{memory_with(needs, share), share, bytes_to_save(needs, sharding, budget.workers)};
  footprint.memory.gradients += static_cast<std::size_t>(sums);
  footprint.needed = footprint.memory.total() + reserve_in(budget, edition);
  if (on_cpu) footprint.needed += std::max(footprint.saving, needs.loading);
  if (budget.bytes == 0 || needs.shards.total() == 0) return footprint;

  // A worker owns more when there are fewer, and then also has more to save.
  const auto all_shards = static_cast<double>(needs.shards.total() + (on_cpu ? needs.state / sharding.copies : 0));
  const auto spare = static_cast<double>(budget.bytes - std::min(budget.bytes, footprint.needed));
  footprint.capacity = {.share = share + ((sums + spare) / all_shards),
                        .sums = static_cast<double>(needs.sums) / all_shards};
  return footprint;
}

std::size_t runtime_bytes(const MemoryBudget& budget) {
  if (budget.device.kind == Device::Kind::cpu) return 0;
  // Measured on an H100: the context and the libraries, and with other workers NCCL's buffers.
  return (budget.workers > 1 ? 920 : 615) * mebibyte;
}

}  // namespace troupe::cluster
