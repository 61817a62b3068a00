#include <numbers>

#include "troupe/core/detail/keys.hpp"
#include "troupe/optim/detail/from_config.hpp"

namespace troupe::detail {
namespace {

/// The rate after the warm-up, given the share of those steps that lie behind.
using Curve = std::function<double(double done)>;

Curve read_constant(const Config& /*config*/, double peak) {
  return [=](double /*done*/) { return peak; };
}

Curve read_cosine(const Config& config, double peak) {
  const double floor = read_non_negative(config, "schedule.min_lr", 0);
  config.require(floor <= peak, "schedule.min_lr", "no more than optimizer.lr");
  return [=](double done) { return floor + ((peak - floor) * (1 + std::cos(std::numbers::pi * done)) / 2); };
}

}  // namespace

Schedule read_schedule(const Config& config) {
  struct Kind {
    std::string_view name;
    Curve (*read)(const Config&, double peak);
  };
  static constexpr Kind kinds[] = {{"constant", read_constant}, {"cosine", read_cosine}};

  const double peak = read_non_negative(config, "optimizer.lr", 1e-3);
  const Curve curve = read_row(config, "schedule.kind", kinds, "constant").read(config, peak);
  const auto warmup = config.get<std::int64_t>("schedule.warmup", 0);
  config.require(warmup >= 0, "schedule.warmup", "a number of steps that is not negative");
  return [=](Step step, Step last) {
    if (step.number <= warmup) return peak * static_cast<double>(step.number) / static_cast<double>(warmup);
    return curve(static_cast<double>(step.number - 1 - warmup) / static_cast<double>(last.number - warmup));
  };
}

}  // namespace troupe::detail
