#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace troupe::test {

/// A line of log.jsonl. What its kind of event lacks is zero.
struct Event {
  std::int64_t step = 0;
  std::int64_t epoch = 0;
  std::int64_t samples = 0;
  int workers = 0;
  double time = 0;
  double loss = 0;
  double lr = 0;
  double grad_norm = 0;
  double accuracy = 0;
  double mean_return = 0;
  bool skipped = false;
  std::string reason;
};

struct Status {
  std::string state;
  std::int64_t step = 0;
  std::string coordinator;
  std::string metrics;
  std::vector<pid_t> pids;  ///< Of the workers, in the order of their slots.

  static Status parse(const std::string& json);
};

/// Reads what a job leaves in its --out folder, also while it runs.
struct RunFolder {
  std::filesystem::path path;

  /// The events of one kind: "step", "eval" or "members".
  std::vector<Event> events(const std::string& kind) const;

  /// The newest step event, or an empty one.
  Event last_step() const;

  /// Empty until the job has written one.
  Status status() const;

  /// The steps of the published checkpoints, oldest first.
  std::vector<std::int64_t> checkpoints() const;

  /// The safetensors files of a checkpoint.
  std::vector<std::filesystem::path> tensor_files(std::int64_t checkpoint) const;
};

/// All the f32 values of a safetensors file.
std::vector<float> floats_in(const std::filesystem::path& file);

}  // namespace troupe::test
