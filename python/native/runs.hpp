#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include "cli/commands.hpp"
#include "cluster/launch/run_lock.hpp"

namespace troupe::python {

/// What only a run folder's lock can tell.
inline void bind_runs(nanobind::module_& module) {
  module.def("is_running", [](const nanobind::bytes& folder) { return cluster::RunLock::is_held({folder.c_str()}); });
  module.def("read_status", [](const nanobind::bytes& folder) { return cli::read_status({folder.c_str()}).to_json(); });
}

}  // namespace troupe::python
