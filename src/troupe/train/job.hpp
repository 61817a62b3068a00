#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>

#include "troupe/core/config.hpp"
#include "troupe/core/dtype.hpp"

namespace troupe {

/// The keys of a job file that hold for any model: its seed, and the sections train, eval, checkpoint and cluster.
struct Job {
  using Duration = std::chrono::milliseconds;

  /// Readers of the log hold numbers in doubles, which count exactly to here.
  static constexpr std::int64_t most_steps = std::int64_t{1} << 53;

  /// What a worker keeps of the shards that it does not own: everything; their weights and gradients, under `sharded`
  /// and `central`; or nothing.
  enum class Strategy : std::uint8_t { automatic, allreduce, sharded, central, fully_sharded };

  /// How the state is spread over the workers. A replica is given a job in which all of it is settled.
  struct Sharding {
    Strategy strategy = Strategy::automatic;
    int copies = 0;  ///< The owners of a shard: 1 or 2, or 0 until that is settled.

    /// The bytes of activations beyond which a step recomputes, as `auto` has chosen them; 0 for no limit.
    std::uint64_t activation_budget = 0;

    bool settled() const { return strategy != Strategy::automatic && copies > 0; }

    /// Whether a worker has only some of the shards.
    bool has_owners() const { return strategy > Strategy::allreduce; }
    bool operator==(const Sharding&) const = default;
  };

  std::uint64_t seed = 0;
  int edition = 0;  ///< Which release's defaults and rules for data the job follows.

  struct Train {
    std::int64_t epochs = 1;
    std::optional<std::int64_t> steps;  ///< Wins over `epochs`.
    std::int64_t batch = 0;
    std::optional<std::int64_t> micro_batch;  ///< Chosen at the first start if unset.
    bool drop_last = false;                   ///< An epoch leaves out the samples that do not fill a step.
    DType precision = DType::f32;
    bool fp8 = false;  ///< In training, large products take their factors in FP8. `precision` is then bf16.
    DType reduce_precision = DType::f32;  ///< Of gradients on their way between workers.
    Sharding sharding;
    bool may_recompute = true;  ///< The job leaves recomputation to `auto`.
    bool exact = false;
    std::optional<double> clip;
    int max_skipped = 10;  ///< This many non-finite steps in a row end the run.
  } train;

  /// The run ends once `patience` evaluations in a row have not improved the metric by more than `min_delta`.
  struct Stopping {
    std::string metric;
    std::int64_t patience = 3;
    double min_delta = 0;
  };

  struct Eval {
    std::optional<std::int64_t> every;  ///< In steps; unset for the end of each epoch.
    std::int64_t at_least = 1;          ///< If the epochs are too few for this many evaluations, they get more each.
    std::optional<Stopping> stopping;
  } eval;

  struct Checkpoint {
    std::variant<Duration, std::int64_t> every = Duration(std::chrono::minutes(5));  ///< A time, or steps.
    int keep = 2;
    std::optional<std::string> best;  ///< The metric by which the best checkpoint is kept as well.
  } checkpoint;

  struct Cluster {
    Duration dead_after = std::chrono::seconds(5);
    Duration stuck_after = std::chrono::minutes(5);
    Duration patience = std::chrono::minutes(10);
    bool balance = true;  ///< Assignment micro-batches by each worker's speed, and not evenly.
  } cluster;

  /// Reads and checks the keys above.
  static Job read(const Config& config);
};

/// As `train.strategy` spells it.
std::string_view name_of(Job::Strategy strategy);

}  // namespace troupe
