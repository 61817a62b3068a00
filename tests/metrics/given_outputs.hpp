#pragma once

// A task whose model answers with its inputs, so that its outputs are those of tests/reference/metrics.py.

#include "troupe/train/main.hpp"

namespace troupe::testing {

/// `data.path` is metrics.safetensors, and `data.case` one of its cases. Keep the learning rate at 0.
Task given_outputs(const Config& config);

}  // namespace troupe::testing
