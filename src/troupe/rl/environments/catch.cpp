// Balls fall one after another, straight or at a slant, and bounce off the walls. A paddle moves left, stays or moves
// right, and earns 1 for each ball that it catches. A miss ends the episode, and ten balls truncate it. A ball has a
// trail, so that one picture shows where it is going.

#include <algorithm>
#include <cstdlib>

#include "troupe/rl/environments.hpp"

namespace troupe::rl {
namespace {

struct CatchState {
  Random random;
  std::int32_t paddle, row, column, slant;
};

class Catch final : public Simulator<CatchState> {
 public:
  Spaces spaces() const override {
    return {image(1, side, side), Actions::discrete(3), std::int64_t{10} * (cells - 2)};
  }

  void reset(std::uint64_t seed) override {
    state = {Random(seed), cells / 2};
    drop_ball();
  }

  Feedback step(Action action) override {
    state.paddle = std::clamp(state.paddle + action.choice - 1, 1, cells - 2);
    if (state.column + state.slant < 0 || state.column + state.slant >= cells) state.slant = -state.slant;
    state.column += state.slant;
    if (++state.row < cells - 1) return {};
    if (std::abs(state.column - state.paddle) > 1) return {.terminated = true};
    drop_ball();
    return {1};
  }

  void observe(Observation seen) const override {
    const auto fill = [&](int row, int column, std::uint8_t level) {
      for (int y = row * cell; y < (row + 1) * cell; ++y)
        std::fill_n(&seen.pixels[(y * side) + (column * cell)], cell, level);
    };
    std::ranges::fill(seen.pixels, 0);
    for (int column = state.paddle - 1; column <= state.paddle + 1; ++column) fill(cells - 1, column, 204);
    fill(state.row - 1, state.column - state.slant, 102);
    fill(state.row, state.column, 255);
  }

 private:
  static constexpr int cells = 10, cell = 4, side = cells * cell;

  void drop_ball() {
    state.row = 1;
    state.column = static_cast<std::int32_t>(1 + state.random.below(cells - 2));
    state.slant = static_cast<std::int32_t>(state.random.below(3) - 1);
  }
};

}  // namespace

std::unique_ptr<Environment> catch_game() { return std::make_unique<Catch>(); }

}  // namespace troupe::rl
