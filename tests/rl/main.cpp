// A program whose environment or reward goes wrong as the variable FAULT says, so that a test can mend it between two
// starts of one job.

#include <cmath>
#include <cstdlib>
#include <thread>
#include <troupe/troupe.hpp>

namespace {

using namespace troupe;

bool has_fault(std::string_view name) {
  const char* const fault = std::getenv("FAULT");
  return fault != nullptr && fault == name;
}

/// 1, unless it is to fail.
double or_fault() {
  if (has_fault("throws")) throw std::runtime_error("no licence");
  if (has_fault("hangs")) std::this_thread::sleep_for(std::chrono::hours(1));
  return has_fault("nan") ? NAN : 1;
}

/// Its episodes never end, and it cannot save itself unless `can_save`.
struct Walk final : rl::Environment {
  bool can_save = false;
  std::int64_t steps = 0;

  rl::Spaces spaces() const override { return {rl::values(1), rl::Actions::discrete(2)}; }
  void reset(std::uint64_t /*seed*/) override { steps = 0; }
  rl::Feedback step(rl::Action action) override { return {action.choice * (++steps == 50 ? or_fault() : 1)}; }
  void observe(rl::Observation seen) const override {
    seen.set({steps == 50 && has_fault("blind") ? INFINITY : std::sin(steps)});
  }

  std::size_t state_bytes() const override { return can_save ? sizeof steps : 0; }
  void save(std::span<std::byte> state) const override { std::memcpy(state.data(), &steps, sizeof steps); }
  void load(std::span<const std::byte> state) override { std::memcpy(&steps, state.data(), sizeof steps); }
};

}  // namespace

int main(int argc, char** argv) {
  return troupe::main(argc, argv, [](const Config& config) {
    if (config.find<std::string>("model.kind")) {
      return rl::grpo_task(config, [](const rl::Answer& answer) { return answer.expected == "7" ? or_fault() : 0; });
    }
    Walk walk;
    walk.can_save = config.get("data.can_save", true);
    return rl::task(config, [walk] { return std::make_unique<Walk>(walk); });
  });
}
