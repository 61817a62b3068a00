#pragma once

// What is measured of a worker and its machine.

#include <limits>
#include <vector>

#include "run/step_record.hpp"

namespace troupe::monitoring {

using namespace run;

/// What a GPU's driver says of it; NaN for what that cannot tell.
struct GpuReading {
  static constexpr double unknown = std::numeric_limits<double>::quiet_NaN();

  double utilization = unknown;  ///< The share of time in which a kernel ran.
  double memory_used = unknown;  ///< These two are in bytes.
  double memory_total = unknown;
  double temperature = unknown;  ///< In degrees Celsius.
  double power = unknown;        ///< In watts.
};

struct PhaseTimes {
  Duration data{};
  Duration compute{};
  Duration reduce{};
  Duration wait{};
  Duration vote{};  ///< The part of `wait` between a vote and its commit.
};

/// A stretch of a worker's time, for a trace.
struct Span {
  /// All but the last take turns on the device's thread, where `data` lies within another.
  enum class Activity : std::uint8_t {
    micro_batch,
    data,
    reduce,
    measure,
    vote,
    update,
    gather,
    evaluate,
    state,
    act,
    bucket,
  };

  Activity activity = Activity::state;
  Step step;
  std::int64_t index = -1;  ///< Of the micro-batch or the bucket.
  Duration begin{};         ///< Since 1970.
  Duration length{};
};

/// What a worker has done since it last gave account. One comes with each heartbeat, and by itself if the job may end
/// before the next.
struct Account {
  PhaseTimes spent;
  std::int64_t micro_batches = 0;  ///< That it has trained on,
  Duration micro_batch_time{};     ///< and how long they took, with their data.
  std::uint64_t reduced_bytes = 0;
  std::vector<Span> spans;
};

/// How a worker's process is now.
struct Vitals {
  std::uint64_t memory = 0;
  std::uint64_t mail = 0;        ///< Messages that wait for its actors.
  std::vector<GpuReading> gpus;  ///< Its own, if it has one and that answers.
};

/// The size of a terminal.
struct Screen {
  int columns = 0;
  int rows = 0;
};

}  // namespace troupe::monitoring
