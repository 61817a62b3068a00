#include "backends/cpu/backend.hpp"

#include <fmt/format.h>
#include <hwy/targets.h>
#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

#include "backends/cpu/kernels.hpp"
#include "troupe/core/detail/huge_pages.hpp"
#include "troupe/data/detail/digest.hpp"

namespace troupe::cpu {
namespace {

using namespace detail;

// Large blocks are streamed through, which is markedly faster in huge pages.
Memory allocate_memory(std::size_t bytes) try { return allocate_pages(bytes); } catch (const std::bad_alloc&) {
  throw Error(fmt::format("the CPU has no room for {} MiB more", bytes >> 20));
}

class ClockEvent final : public Event {
 public:
  void record() override { time_ = std::chrono::steady_clock::now(); }
  void* handle() const override { return nullptr; }
  std::chrono::nanoseconds since(const Event& earlier) const override {
    return time_ - static_cast<const ClockEvent&>(earlier).time_;
  }

 private:
  std::chrono::steady_clock::time_point time_;
};

/// The host's block is its own twin.
class HostStaging final : public Staging {
 public:
  explicit HostStaging(std::size_t bytes) : memory_(allocate_memory(bytes)), bytes_(bytes) {}

  std::span<std::byte> host() override { return {memory_.get(), bytes_}; }
  void send(std::size_t /*bytes*/) override {}
  void* acquire() override { return memory_.get(); }
  void release() override {}
  void fetch(const void* from) override { std::memcpy(memory_.get(), from, bytes_); }

 private:
  Memory memory_;
  std::size_t bytes_;
};

Kernel kernel_for(const Op& op, const Operands& operands, Context& context) {
  static const KernelTable<Context> table{
#define TROUPE_KERNEL(name, Op) name,
#include "backends/kernels.def"
  };
  return table.compile(op, operands, context);
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const BackendOptions& options) : context_(options.threads) {}

  Memory allocate(std::size_t bytes) override { return allocate_memory(bytes); }
  void fill(void* to, std::byte value, std::size_t bytes) override { std::memset(to, static_cast<int>(value), bytes); }
  void upload(void* to, std::span<const std::byte> from) override {
    std::ranges::copy(from, static_cast<std::byte*>(to));
  }
  void download(std::span<std::byte> to, const void* from) override {
    std::copy_n(static_cast<const std::byte*>(from), to.size(), to.begin());
  }
  void copy(void* to, const void* from, std::size_t bytes) override { std::memcpy(to, from, bytes); }
  void write(void* to, std::span<const std::byte> from) override { upload(to, from); }
  void read(std::span<std::byte> to, const void* from) override { download(to, from); }
  std::uint64_t digest(std::span<const float> values) override { return content_digest(std::as_bytes(values)); }
  void synchronize() override {}

  Kernel compile(const Op& op, const Operands& operands) override { return kernel_for(op, operands, context_); }

  std::function<void()> record(std::function<void()> launches) override { return launches; }
  std::unique_ptr<Event> make_event() override { return std::make_unique<ClockEvent>(); }
  std::unique_ptr<Staging> make_staging(std::size_t bytes) override { return std::make_unique<HostStaging>(bytes); }

 private:
  Context context_;
};

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
}

/// oneDNN cuts long sums to fit the first two caches, so their sizes decide the rounding. These are core 0's, since
/// asking the processor would give another answer on each kind of core of one machine.
std::string cache_sizes() {
  const auto size = [](int index) {
    std::string text = "?";
    std::ifstream(fmt::format("/sys/devices/system/cpu/cpu0/cache/index{}/size", index)) >> text;
    return text;
  };
  return fmt::format("{} and {}", size(0), size(2));
}

}  // namespace

Kernel custom(const Custom& op, const Operands& operands, Context& /*context*/) {
  return op.bind(Device::Kind::cpu, operands, nullptr);
}

Kernel fused(const Fused& op, const Operands& operands, Context& context) {
  return in_turn(op, operands, [&](const Op& member, const Operands& own) { return kernel_for(member, own, context); });
}

DeviceInfo describe() {
  const dnnl_version_t* const version = dnnl_version();
  const std::int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
  return {.device = Device::cpu(),
          .name = processor_name(),
          .arithmetic = fmt::format("oneDNN {}.{}.{} with {}, Highway with {}, caches of {}", version->major,
                                    version->minor, version->patch, dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa()),
                                    hwy::TargetName(targets & -targets), cache_sizes()),
          .memory = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE)};
}

std::unique_ptr<Backend> make_backend(const BackendOptions& options) { return std::make_unique<CpuBackend>(options); }

}  // namespace troupe::cpu
