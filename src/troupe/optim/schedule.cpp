#include <numbers>

#include "troupe/core/detail/keys.hpp"
#include "troupe/optim/detail/from_config.hpp"

namespace troupe::detail {
namespace {

/// What a schedule, or one phase of a sequence, is read from.
struct Section {
  const Config& config;
  std::string name;
  double peak;

  std::string key(std::string_view word) const { return name + "." + std::string(word); }

  std::int64_t steps(std::string_view word) const {
    const auto steps = config.get<std::int64_t>(key(word));
    config.require(steps >= 1, key(word), "a number of steps, at least 1");
    return steps;
  }

  double floor() const {
    const double floor = read_non_negative(config, key("min_lr"), 0);
    config.require(floor <= peak, key("min_lr"), "no more than the rate that it falls from");
    return floor;
  }

  double gamma(std::optional<double> fallback = {}) const {
    const double gamma = fallback ? config.get(key("gamma"), *fallback) : config.get<double>(key("gamma"));
    config.require(gamma > 0 && gamma <= 1, key("gamma"), "a factor of more than 0 and at most 1");
    return gamma;
  }
};

/// The rate after the warm-up, when `done` of the `steps` that follow it lie behind.
using Curve = std::function<double(double done, double steps)>;

Curve read_constant(const Section& section) {
  return [peak = section.peak](double /*done*/, double /*steps*/) { return peak; };
}

Curve read_cosine(const Section& section) {
  return [peak = section.peak, floor = section.floor()](double done, double steps) {
    return floor + ((peak - floor) * (1 + std::cos(std::numbers::pi * (done / steps))) / 2);
  };
}

Curve read_linear(const Section& section) {
  return [peak = section.peak, floor = section.floor()](double done, double steps) {
    return peak + ((floor - peak) * done / steps);
  };
}

Curve falling_by(double gamma, std::int64_t every, double peak) {
  return [=](double done, double /*steps*/) {
    return peak * std::pow(gamma, std::floor(done / static_cast<double>(every)));
  };
}

Curve read_step(const Section& section) {
  const std::int64_t every = section.steps("step_size");
  return falling_by(section.gamma(0.1), every, section.peak);
}

Curve read_exponential(const Section& section) { return falling_by(section.gamma(), 1, section.peak); }

Curve read_noam(const Section& section) {
  return [peak = section.peak, warmup = static_cast<double>(section.steps("warmup"))](double done, double /*steps*/) {
    return peak * std::sqrt(warmup / (warmup + done + 1));
  };
}

Curve read_sequence(const Section& section);

Schedule read(const Section& section) {
  struct Kind {
    std::string_view name;
    Curve (*read)(const Section&);
  };
  static constexpr Kind kinds[] = {
      {"constant", read_constant},       {"cosine", read_cosine}, {"linear", read_linear},    {"step", read_step},
      {"exponential", read_exponential}, {"noam", read_noam},     {"sequence", read_sequence}};

  const Curve curve = read_row(section.config, section.key("kind"), kinds, "constant").read(section);
  const auto warmup = section.config.get<std::int64_t>(section.key("warmup"), 0);
  section.config.require(warmup >= 0, section.key("warmup"), "a number of steps that is not negative");
  return [=, peak = section.peak](Step step, Step last) {
    if (step.number <= warmup) return peak * static_cast<double>(step.number) / static_cast<double>(warmup);
    return curve(static_cast<double>(step.number - 1 - warmup), static_cast<double>(last.number - warmup));
  };
}

/// Each phase is a schedule of its own, in a section under this one. The last takes the steps that remain.
Curve read_sequence(const Section& section) {
  const Config& config = section.config;
  const auto names = config.get<std::vector<std::string>>(section.key("phases"));
  const auto is_word = [](const std::string& name) {
    return !name.empty() && name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string::npos;
  };
  config.require(!names.empty() && std::ranges::all_of(names, is_word), section.key("phases"),
                 R"(the names of sections under this one, in lower case, as in ["hold", "decay"])");
  std::vector<Schedule> phases;
  std::vector<std::int64_t> lengths;
  for (const std::string& name : names) {
    Section phase{config, section.key(name)};
    phase.peak = read_non_negative(config, phase.key("lr"), section.peak);
    phases.push_back(read(phase));
    if (phases.size() < names.size()) lengths.push_back(phase.steps("steps"));
  }
  return [=](double done, double steps) {
    Step step{std::llround(done) + 1};
    Step last{std::llround(steps)};
    for (std::size_t i = 0; i < lengths.size(); ++i) {
      if (step.number <= lengths[i]) return phases[i](step, Step{lengths[i]});
      step = step - lengths[i];
      last = last - lengths[i];
    }
    return phases.back()(step, last);
  };
}

}  // namespace

Schedule read_schedule(const Config& config) {
  return read({config, "schedule", read_non_negative(config, "optimizer.lr", default_learning_rate)});
}

}  // namespace troupe::detail
