#pragma once

#include "troupe/models/decoder.hpp"
#include "troupe/train/task.hpp"

namespace troupe::jobs {

/// The task that the job's `model` and `data` sections describe: what the `troupe` program trains.
Task builtin_task(const Config& config);

/// The model of a job whose `model.kind` is a language model, without its data.
models::Decoder builtin_language_model(const Config& config);

}  // namespace troupe::jobs
