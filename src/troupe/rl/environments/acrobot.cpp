// Two links hang from a pivot, and a motor at the joint between them has to swing the tip up. The equations are those
// of Sutton and Barto's book, for links of mass, length and inertia 1, taken in Runge-Kutta steps.

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "troupe/rl/detail/canvas.hpp"
#include "troupe/rl/environments.hpp"

namespace troupe::rl {
namespace {

/// The upper link's angle from hanging down, the lower one's from the upper, and how fast each turns.
using AcrobotState = std::array<double, 4>;

class Acrobot final : public Simulator<AcrobotState> {
 public:
  Spaces spaces() const override { return {values(6), Actions::discrete(3), 500}; }

  void reset(std::uint64_t seed) override {
    Random random(seed);
    for (double& value : state) value = random.uniform(-0.1, 0.1);
  }

  Feedback step(Action action) override {
    constexpr double tick = 0.2, pi = std::numbers::pi;
    const double torque = action.choice - 1;
    const AcrobotState k1 = rates(state, torque);
    const AcrobotState k2 = rates(moved(k1, tick / 2), torque);
    const AcrobotState k3 = rates(moved(k2, tick / 2), torque);
    const AcrobotState k4 = rates(moved(k3, tick), torque);
    for (std::size_t i = 0; i < state.size(); ++i) state[i] += tick / 6 * (k1[i] + (2 * k2[i]) + (2 * k3[i]) + k4[i]);
    state = {std::remainder(state[0], 2 * pi), std::remainder(state[1], 2 * pi), std::clamp(state[2], -4 * pi, 4 * pi),
             std::clamp(state[3], -9 * pi, 9 * pi)};
    const bool is_up = tip().y > 1;
    return {is_up ? 0.0 : -1.0, is_up};
  }

  void observe(Observation seen) const override {
    seen.set({std::cos(state[0]), std::sin(state[0]), std::cos(state[1]), std::sin(state[1]), state[2], state[3]});
  }

  HostTensor render() const override {
    using detail::Canvas;
    Canvas canvas(180, 180, 4.4);
    canvas.line({-2.2, 1}, {2.2, 1}, 0.03, Canvas::grey);
    canvas.line({}, joint(), 0.18, Canvas::blue);
    canvas.line(joint(), tip(), 0.18, Canvas::orange);
    return canvas.picture();
  }

 private:
  static AcrobotState rates(const AcrobotState& at, double torque) {
    constexpr double gravity = 9.8;
    const auto [upper, lower, upper_spin, lower_spin] = at;
    const double inertia = 3.5 + std::cos(lower);
    const double coupling = 1.25 + (0.5 * std::cos(lower));
    const double swing = 0.5 * std::sin(lower);
    const double on_lower = 0.5 * gravity * std::sin(upper + lower);
    const double on_upper =
        (1.5 * gravity * std::sin(upper)) + on_lower - (swing * lower_spin * (lower_spin + (2 * upper_spin)));
    const double lower_turning =
        (torque + (coupling / inertia * on_upper) - (swing * upper_spin * upper_spin) - on_lower) /
        (1.25 - (coupling * coupling / inertia));
    return {upper_spin, lower_spin, -((coupling * lower_turning) + on_upper) / inertia, lower_turning};
  }

  AcrobotState moved(const AcrobotState& rate, double time) const {
    AcrobotState later = state;
    for (std::size_t i = 0; i < later.size(); ++i) later[i] += time * rate[i];
    return later;
  }

  detail::Canvas::Point joint() const { return {std::sin(state[0]), -std::cos(state[0])}; }
  detail::Canvas::Point tip() const {
    return {joint().x + std::sin(state[0] + state[1]), joint().y - std::cos(state[0] + state[1])};
  }
};

}  // namespace

std::unique_ptr<Environment> acrobot() { return std::make_unique<Acrobot>(); }

}  // namespace troupe::rl
