#pragma once

#include "troupe/rl/detail/guarded_thread.hpp"
#include "troupe/rl/environment.hpp"

namespace troupe::detail {

/// A job's kind of environment.
struct World {
  rl::EnvironmentFactory make;
  rl::Spaces spaces;
  std::size_t state_bytes = 0;
  std::chrono::milliseconds timeout{};
};

/// How far an environment has come. It is stored in checkpoints.
struct Episode {
  std::int64_t number = 0;  ///< From 1; 0 before the first.
  std::uint64_t seed = 0;
  std::int64_t steps = 0;
  double total = 0;  ///< Of its rewards.
};

/// Some environments, each with its episode. All that they give is checked. A fault is an ExperienceError that names
/// the episode's seed and step, after which this object must not be used.
class Episodes {
 public:
  struct Place {
    enum class Stage : std::uint8_t { ended, due, open };

    Episode episode;
    Stage stage = Stage::ended;
    rl::Feedback feedback;  ///< Of its last step.
  };

  /// The thread must outlive it.
  Episodes(const World& world, GuardedThread& thread, std::int64_t count);
  Episodes(const Episodes&) = delete;
  Episodes& operator=(const Episodes&) = delete;
  ~Episodes();

  std::span<Place> places() const;

  /// Each has a row for each environment. Actions are as an algorithm gives them.
  std::span<const std::byte> observations() const;
  std::span<float> actions() const;
  std::span<std::byte> states() const;

  /// Makes an environment's next episode due.
  void schedule(std::int64_t index, std::uint64_t seed) const;

  /// Begins the episodes that are due.
  void reset();

  /// Takes the actions in those that are open. Afterwards, one that has ended still has its last observation.
  void step();

  /// To and from `states`, for those that are open.
  void save();
  void load();

  /// Of the first environment; without values if it has no picture.
  HostTensor render();

 private:
  struct Shared;
  void for_each(Place::Stage stage, std::string_view doing, void (Shared::*call)(std::int64_t));

  GuardedThread& thread_;
  std::shared_ptr<Shared> shared_;
  bool has_failed_ = false;
};

}  // namespace troupe::detail
