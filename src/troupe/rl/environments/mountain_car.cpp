// A car in a valley must rock back and forth to climb the hill on its right (Moore, 1990).

#include <algorithm>
#include <cmath>

#include "troupe/rl/detail/canvas.hpp"
#include "troupe/rl/environments.hpp"

namespace troupe::rl {
namespace {

struct MountainCarState {
  double position, velocity;
};

class MountainCar final : public Simulator<MountainCarState> {
 public:
  Spaces spaces() const override { return {values(2), Actions::discrete(3), 200}; }
  void reset(std::uint64_t seed) override { state = {Random(seed).uniform(-0.6, -0.4), 0}; }

  Feedback step(Action action) override {
    constexpr double force = 0.001, gravity = 0.0025, fastest = 0.07;
    auto& [position, velocity] = state;
    velocity =
        std::clamp(velocity + (force * (action.choice - 1)) - (gravity * std::cos(3 * position)), -fastest, fastest);
    position = std::clamp(position + velocity, wall, edge);
    if (position == wall) velocity = std::max(velocity, 0.0);
    return {-1, position >= goal && velocity >= 0};
  }

  void observe(Observation seen) const override { seen.set({state.position, state.velocity}); }

  HostTensor render() const override {
    using detail::Canvas;
    const auto above = [](double position, double height) {
      return Canvas::Point{position - ((wall + edge) / 2), (0.45 * std::sin(3 * position)) + height - 0.06};
    };
    constexpr int pieces = 36;
    constexpr double piece = (edge - wall) / pieces;
    Canvas canvas(240, 150, 2);
    for (int i = 0; i < pieces; ++i)
      canvas.line(above(wall + (i * piece), 0), above(wall + ((i + 1) * piece), 0), 0.015, Canvas::grey);
    canvas.line(above(goal, 0), above(goal, 0.15), 0.02, Canvas::orange);
    canvas.line(above(state.position - 0.03, 0.06), above(state.position + 0.03, 0.06), 0.08, Canvas::blue);
    return canvas.picture();
  }

 private:
  static constexpr double wall = -1.2, edge = 0.6, goal = 0.5;
};

}  // namespace

std::unique_ptr<Environment> mountain_car() { return std::make_unique<MountainCar>(); }

}  // namespace troupe::rl
