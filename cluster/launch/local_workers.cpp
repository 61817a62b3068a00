#include "cluster/launch/local_workers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "collective/nccl/environment.hpp"
#include "troupe/core/detail/cgroup.hpp"
#include "troupe/core/detail/cuda_module.hpp"
#include "troupe/core/detail/switches.hpp"
#include "troupe/core/detail/topology.hpp"
#include "troupe/core/device.hpp"
#include "troupe/core/error.hpp"

namespace troupe::cluster {
namespace {

/// A machine whose GPU has failed must not pass for one without: it would train a hundred times slower, and a job that
/// it joins first would refuse all agents with GPUs.
Device cpu_unless_gpu_is_broken() {
  if (!detail::gpu_is_expected()) return Device::cpu();
  try {
    return describe(Device::cuda()).device;
  } catch (const InputError& cause) {
    throw InputError(
        fmt::format("this machine has a GPU, but {}; `troupe doctor` tells more, and --device cpu trains "
                    "without it",
                    cause.what()));
  }
}

std::vector<Device> choose_devices(std::string_view names) {
  std::vector<Device> devices;
  if (names.empty() || names == "cuda") {
    for (const DeviceInfo& info : list_devices()) {
      if (info.device.kind == Device::Kind::cuda) devices.push_back(describe(info.device).device);
    }
    if (!devices.empty()) return devices;
    if (names.empty()) return {cpu_unless_gpu_is_broken()};
  }
  for (const auto name : std::views::split(names, ',')) {
    devices.push_back(describe(Device::parse({name.begin(), name.end()})).device);
    if (devices.back().kind != devices.front().kind) {
      throw InputError(fmt::format("--device {} mixes the CPU with GPUs, and a job runs on one kind", names));
    }
  }
  return devices;
}

void give_cpus(std::span<actors::WorkerConfig> configs, int threads) {
  // Under a quota that is too small they are throttled in turn, and each should then find any CPU that is free.
  if (!detail::is_switched_on("TROUPE_PIN") || std::ssize(configs) * threads > allowed_cores()) return;
  const auto shares =
      detail::share_cpus(detail::locate_cpus(detail::allowed_cpus()), static_cast<int>(configs.size()), threads);
  for (std::size_t place = 0; place < shares.size(); ++place) configs[place].cpus = shares[place];
}

void give_nccl_settings(std::span<actors::WorkerConfig> configs) {
  const collective::nccl::Settings settings = collective::nccl::user_settings();
  collective::nccl::check_settings(settings);
  for (actors::WorkerConfig& worker_config : configs) worker_config.hello.nccl = settings;
}

}  // namespace

std::size_t allowed_memory(const Device& device) {
  const std::size_t all = describe(device).memory;
  return device.kind == Device::Kind::cpu ? std::min(all, detail::cgroup_memory_limit().value_or(all)) : all;
}

std::optional<std::size_t> host_memory_beside(const Device& device) {
  return device.kind == Device::Kind::cpu ? std::nullopt : std::optional(allowed_memory(Device::cpu()));
}

std::vector<actors::WorkerConfig> plan_workers(const LocalWorkers& local) {
  const std::vector<Device> devices = choose_devices(local.devices);
  std::vector<Device> places(local.workers > 0 ? local.workers : devices.size());
  for (std::size_t place = 0; place < places.size(); ++place) places[place] = devices[place % devices.size()];

  const int fair_threads = std::max(1, allowed_cores() / static_cast<int>(places.size()));
  std::vector<actors::WorkerConfig> configs;
  configs.reserve(places.size());
  for (const Device& device : places) {
    const auto sharers = static_cast<std::size_t>(std::ranges::count(places, device));
    configs.push_back({.hello = {.device = to_string(device)},
                       .threads = local.threads,
                       .fair_threads = fair_threads,
                       .shares_gpu = device.kind == Device::Kind::cuda && sharers > 1,
                       .advertise = local.advertise,
                       .data_path = local.data_path,
                       .memory = allowed_memory(device) / sharers,
                       .sharers = static_cast<int>(sharers)});
  }
  if (devices.front().kind == Device::Kind::cpu) {
    give_cpus(configs, local.threads > 0 ? local.threads : fair_threads);
  } else {
    give_nccl_settings(configs);
  }
  return configs;
}

MemoryBudget least_budget(const std::vector<actors::WorkerConfig>& workers) {
  const actors::WorkerConfig& poorest = *std::ranges::min_element(workers, {}, &actors::WorkerConfig::memory);
  const Device device = Device::parse(poorest.hello.device);
  const int count = static_cast<int>(workers.size());
  return {device, poorest.memory, count, poorest.sharers, host_memory_beside(device), count};
}

}  // namespace troupe::cluster
