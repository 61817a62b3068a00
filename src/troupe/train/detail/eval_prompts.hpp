#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace troupe::detail {

struct Inference;

/// Prompts that a task's model answers at each evaluation.
struct EvalPrompts {
  /// Each call does a short piece of the work, and the last one returns an answer for each prompt.
  using Answering = std::function<std::optional<std::vector<std::string>>()>;

  std::vector<std::string> texts;
  std::function<Answering(const Inference&)> begin;  ///< The weights must stay as they are until it has ended.

  std::int64_t cache_values = 0;  ///< What answering takes on the device, in the job's precision,
  std::size_t arena_bytes = 0;    ///< and about how much of the arena.
};

}  // namespace troupe::detail
