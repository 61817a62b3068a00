#pragma once

#include <nanobind/nanobind.h>

namespace troupe::python {

/// Troupe's commands for an environment or a reward that is written in Python.
void bind_reinforcement(nanobind::module_& module);

}  // namespace troupe::python
