#pragma once

#include "python/native/loop_replica.hpp"
#include "troupe/train/main.hpp"

namespace troupe::python {

/// The task of a `troupe._outline.Outline`, which must outlive it. Only with a loop can it make replicas.
TaskFactory loop_task(nanobind::handle outline, const std::optional<Loop>& loop);

}  // namespace troupe::python
