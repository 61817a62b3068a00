#pragma once

#include <cstring>
#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <vector>

#include "troupe/core/host_tensor.hpp"

namespace troupe::rl {

/// What an agent can do in a step: take one of `count` choices, or set some values within their bounds.
struct Actions {
  std::int64_t count = 0;
  std::vector<float> low;
  std::vector<float> high;

  static Actions discrete(std::int64_t count) { return {.count = count}; }
  static Actions continuous(std::vector<float> low, std::vector<float> high) {
    return {.low = std::move(low), .high = std::move(high)};
  }

  bool is_discrete() const { return low.empty(); }

  /// How many numbers make one action.
  std::int64_t width() const { return is_discrete() ? 1 : std::ssize(low); }
};

/// What an agent sees and can do.
struct Spaces {
  TensorType observation;
  Actions actions;
  std::int64_t max_steps = 10'000;  ///< An episode is truncated after this many.
};

/// The two kinds of observation.
inline TensorType values(std::int64_t count) { return {DType::f32, {count}}; }
inline TensorType image(std::int64_t channels, std::int64_t height, std::int64_t width) {
  return {DType::u8, {channels, height, width}};
}

struct Action {
  int choice = 0;                 ///< Of discrete actions.
  std::span<const float> values;  ///< Of continuous ones, within their bounds.
};

/// What a step has brought. No reward can follow a state that is `terminated`. An episode that is `truncated` could
/// have gone on, so the value of its last state still counts.
struct Feedback {
  double reward = 0;
  bool terminated = false;
  bool truncated = false;
};

/// Where an environment writes what the agent sees: all of the one span that is not empty.
struct Observation {
  std::span<float> values;
  std::span<std::uint8_t> pixels;

  /// Throws unless these are as many as the values.
  void set(std::initializer_list<double> all) const;
};

/// Random numbers that are the same on every machine, and that can be saved as part of a state.
class Random {
 public:
  Random() = default;
  explicit Random(std::uint64_t seed) : seed_(seed) {}

  std::uint64_t bits();
  double uniform(double low = 0, double high = 1);
  double normal();

  /// From 0 up to, not including, `count`.
  std::int64_t below(std::int64_t count);

 private:
  std::uint64_t seed_ = 0;
  std::uint64_t drawn_ = 0;
};

/// A simulator. An episode must follow from its seed and its actions alone. A worker calls all its environments from
/// one thread.
class Environment {
 public:
  virtual ~Environment() = default;

  virtual Spaces spaces() const = 0;

  /// Begins an episode.
  virtual void reset(std::uint64_t seed) = 0;
  virtual Feedback step(Action action) = 0;
  virtual void observe(Observation observation) const = 0;

  /// The room that its state takes. With 0 it cannot save itself, and open episodes begin anew when a job is resumed
  /// or its workers change.
  virtual std::size_t state_bytes() const { return 0; }
  virtual void save(std::span<std::byte> /*state*/) const {}
  virtual void load(std::span<const std::byte> /*state*/) {}

  /// A picture for people: u8[3, height, width], or one channel for grey. By default there is none, and they get an
  /// observation that is an image.
  virtual HostTensor render() const { return {}; }
};

/// An environment whose whole state is a struct without pointers, which it saves and loads by itself.
template <class State>
  requires std::is_trivially_copyable_v<State>
class Simulator : public Environment {
 public:
  State state{};

  std::size_t state_bytes() const final { return sizeof state; }
  void save(std::span<std::byte> to) const final { std::memcpy(to.data(), &state, sizeof state); }
  void load(std::span<const std::byte> from) final { std::memcpy(&state, from.data(), sizeof state); }
};

using EnvironmentFactory = std::function<std::unique_ptr<Environment>()>;

}  // namespace troupe::rl
