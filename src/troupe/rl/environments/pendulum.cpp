// A rod on a pivot is to be swung up and held there, by a motor too weak to lift it at once. The angle 0 is upright.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "troupe/rl/detail/canvas.hpp"
#include "troupe/rl/environments.hpp"

namespace troupe::rl {
namespace {

struct PendulumState {
  double angle, spin;
};

class Pendulum final : public Simulator<PendulumState> {
 public:
  Spaces spaces() const override { return {values(3), Actions::continuous({-2}, {2}), 200}; }

  void reset(std::uint64_t seed) override {
    Random random(seed);
    state = {random.uniform(-std::numbers::pi, std::numbers::pi), random.uniform(-1, 1)};
  }

  Feedback step(Action action) override {
    constexpr double gravity = 10, tick = 0.05, fastest = 8;
    const double torque = action.values[0];
    const double tilt = std::remainder(state.angle, 2 * std::numbers::pi);
    const double cost = (tilt * tilt) + (0.1 * state.spin * state.spin) + (0.001 * torque * torque);
    const double turning = (1.5 * gravity * std::sin(state.angle)) + (3 * torque);  // Of a rod of mass and length 1.
    state.spin = std::clamp(state.spin + (tick * turning), -fastest, fastest);
    state.angle += tick * state.spin;
    return {-cost};
  }

  void observe(Observation seen) const override {
    seen.set({std::cos(state.angle), std::sin(state.angle), state.spin});
  }

  HostTensor render() const override {
    using detail::Canvas;
    Canvas canvas(160, 160, 2.4);
    canvas.line({}, {-std::sin(state.angle), std::cos(state.angle)}, 0.16, Canvas::orange);
    canvas.line({}, {}, 0.1, Canvas::grey);
    return canvas.picture();
  }
};

}  // namespace

std::unique_ptr<Environment> pendulum() { return std::make_unique<Pendulum>(); }

}  // namespace troupe::rl
