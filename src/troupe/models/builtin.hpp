#pragma once

#include "troupe/train/task.hpp"

namespace troupe::models {

/// The task that the job's `model` and `data` sections describe: what the `troupe` program trains.
Task builtin_task(const Config& config);

}  // namespace troupe::models
