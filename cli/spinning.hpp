#pragma once

#include <cstdlib>

namespace troupe::cli {

/// Has the OpenMP threads of the programs that this one starts sleep after so many spins without work. By default
/// they spin for milliseconds after each kernel, which makes a busy machine's steps up to forty times as slow. Returns
/// false if the environment has a setting already.
inline bool limit_spinning(const char* spins) {
  if (std::getenv("GOMP_SPINCOUNT") != nullptr || std::getenv("OMP_WAIT_POLICY") != nullptr) return false;
  return setenv("GOMP_SPINCOUNT", spins, 0) == 0;
}

}  // namespace troupe::cli
