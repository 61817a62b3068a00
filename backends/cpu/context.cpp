#include "backends/cpu/context.hpp"

#include <omp.h>

#include <algorithm>

namespace troupe::cpu {

void Context::claim_threads() const { omp_set_num_threads(threads_); }

int Context::share() { return omp_get_thread_num(); }

void Context::share_out(std::int64_t count, std::int64_t cost,
                        const std::function<void(std::int64_t, std::int64_t)>& body) const {
  constexpr std::int64_t worth_a_thread = 32768;
  const std::int64_t shares = std::min({std::int64_t{threads_}, count, count * cost / worth_a_thread});
  if (shares <= 1) return body(0, count);
  // The team always has all threads, since OpenMP ends and starts threads whenever its size changes.
#pragma omp parallel num_threads(threads_)
  {
    const std::int64_t used = std::min<std::int64_t>(shares, omp_get_num_threads());
    if (const std::int64_t mine = share(); mine < used) body(count * mine / used, count * (mine + 1) / used);
  }
}

}  // namespace troupe::cpu
