#pragma once

#include "adapters/libtorch/trainee.hpp"
#include "troupe/core/error.hpp"

namespace troupe::libtorch::detail {

std::unique_ptr<Replica> make_torch_replica(Model model, const troupe::detail::ForeignJob& foreign, const Job& job,
                                            const ReplicaOptions& options);

/// Calls the function, and throws LibTorch's errors on without their hundred lines of C++ frames.
template <class Function>
auto with_short_errors(const Function& function) try {
  return function();
} catch (const c10::Error& error) {
  throw Error(c10::str("LibTorch: ", error.what_without_backtrace()));
}

}  // namespace troupe::libtorch::detail
