#pragma once

// A template comes with a model, from anyone, so its time, memory and stack are bounded.

#include <fmt/format.h>

#include <cstddef>
#include <stdexcept>

namespace troupe::detail::jinja {

inline constexpr std::size_t largest_template = 1 << 20;
inline constexpr std::size_t largest_text = 64 << 20;
inline constexpr std::size_t most_steps = 10'000'000;
inline constexpr int deepest_syntax = 200;
inline constexpr int deepest_value = 100;
inline constexpr int deepest_evaluation = 600;

/// What has gone wrong in a template. `Template` adds the origin and the line, and throws an InputError.
class Fault : public std::runtime_error {
 public:
  template <class... Values>
  explicit Fault(fmt::format_string<Values...> format, Values&&... values)
      : std::runtime_error(fmt::format(format, std::forward<Values>(values)...)) {}
};

/// While it lives, all that its thread spends is taken from `most_steps`. A step is an evaluated node, an element that
/// is made or looked at, or 32 bytes of text, so steps bound memory as well as time.
class Budget {
 public:
  Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

 private:
  friend void spend(std::size_t steps);

  std::size_t left_ = most_steps;
};

void spend(std::size_t steps = 1);
inline void spend_on_bytes(std::size_t bytes) { spend(1 + bytes / 32); }

/// Counts one level of a recursion while it lives.
class Level {
 public:
  Level(int& depth, int deepest) : depth_(depth) {
    if (depth_ == deepest) throw Fault("the template nests deeper than the limit of {}", deepest);
    ++depth_;
  }
  Level(const Level&) = delete;
  Level& operator=(const Level&) = delete;
  ~Level() { --depth_; }

 private:
  int& depth_;
};

}  // namespace troupe::detail::jinja
