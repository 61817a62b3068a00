#pragma once

#include <nanobind/nanobind.h>

#include "python/native/main_thread.hpp"
#include "troupe/train/workload.hpp"

namespace troupe::python {

/// The other side of a `troupe._replica.Replica`, which must outlive it.
struct Loop {
  MainThread& thread;
  nanobind::handle replica;
  bool warms_up = true;  ///< Whether a micro-batch runs before the worker joins, so that nobody waits for a compiler.
};

/// `first_weights` is the digest of those that the job starts from.
std::unique_ptr<Replica> make_loop_replica(const Loop& loop, const Outline& outline, const Job& job,
                                           const ReplicaOptions& options, const std::string& first_weights);

}  // namespace troupe::python
