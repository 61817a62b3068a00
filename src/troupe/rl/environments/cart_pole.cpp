// A pole stands on a cart, which is pushed left or right to keep it up (Barto, Sutton and Anderson, 1983). The
// equations are those without friction, taken in Euler steps.

#include <cmath>
#include <numbers>

#include "troupe/rl/detail/canvas.hpp"
#include "troupe/rl/environments.hpp"

namespace troupe::rl {
namespace {

struct CartPoleState {
  double position, velocity, angle, spin;
};

class CartPole final : public Simulator<CartPoleState> {
 public:
  Spaces spaces() const override { return {values(4), Actions::discrete(2), 500}; }

  void reset(std::uint64_t seed) override {
    Random random(seed);
    const auto small = [&] { return random.uniform(-0.05, 0.05); };
    state = {small(), small(), small(), small()};
  }

  Feedback step(Action action) override {
    constexpr double gravity = 9.8, pole_mass = 0.1, mass = 1.1, force = 10, tick = 0.02;
    const auto [position, velocity, angle, spin] = state;
    const double sine = std::sin(angle);
    const double cosine = std::cos(angle);
    const double push = ((action.choice == 1 ? force : -force) + (pole_mass * half_pole * spin * spin * sine)) / mass;
    const double turning =
        ((gravity * sine) - (cosine * push)) / (half_pole * ((4.0 / 3) - (pole_mass * cosine * cosine / mass)));
    const double acceleration = push - (pole_mass * half_pole * turning * cosine / mass);
    state = {position + (tick * velocity), velocity + (tick * acceleration), angle + (tick * spin),
             spin + (tick * turning)};
    return {1, std::abs(state.position) > half_track || std::abs(state.angle) > 12 * std::numbers::pi / 180};
  }

  void observe(Observation seen) const override { seen.set({state.position, state.velocity, state.angle, state.spin}); }

  HostTensor render() const override {
    using detail::Canvas;
    const double x = state.position;
    const double floor = -0.5;
    Canvas canvas(320, 120, 2.4 * half_track);
    canvas.line({-half_track, floor}, {half_track, floor}, 0.03, Canvas::grey);
    canvas.line({x - 0.15, floor}, {x + 0.15, floor}, 0.25, Canvas::blue);
    canvas.line({x, floor},
                {x + (2 * half_pole * std::sin(state.angle)), floor + (2 * half_pole * std::cos(state.angle))}, 0.08,
                Canvas::orange);
    return canvas.picture();
  }

 private:
  static constexpr double half_pole = 0.5, half_track = 2.4;
};

}  // namespace

std::unique_ptr<Environment> cart_pole() { return std::make_unique<CartPole>(); }

}  // namespace troupe::rl
