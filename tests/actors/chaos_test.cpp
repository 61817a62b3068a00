#include "tests/actors/support/chaos.hpp"

#include <gmock/gmock.h>

#include <cstdlib>
#include <iostream>

namespace troupe::toy {
namespace {

#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
constexpr std::uint64_t usual_seeds = 100;
#else
constexpr std::uint64_t usual_seeds = 1000;
#endif

std::uint64_t from_environment(const char* name, std::uint64_t fallback) {
  const char* const value = std::getenv(name);
  return value != nullptr ? std::stoull(value) : fallback;
}

TEST(Chaos, EveryJobEndsWithEachStepOnceAndTheWeightsOfAPlainLoop) {
  const std::uint64_t first = from_environment("TROUPE_FIRST_SEED", 0);
  const std::uint64_t seeds = from_environment("TROUPE_SEEDS", usual_seeds);
  std::uint64_t blows = 0;
  for (std::uint64_t seed = first; seed < first + seeds; ++seed) {
    const ChaosReport report = run_under_chaos(seed);
    ASSERT_EQ(report.fault, "") << report.transcript << "Replay this with TROUPE_FIRST_SEED=" << seed
                                << " TROUPE_SEEDS=1";
    if (seeds == 1) std::cout << report.transcript;
    blows += report.blows;
  }
  EXPECT_GE(blows, seeds);
  RecordProperty("blows", std::to_string(blows));
}

TEST(Chaos, ASeedReplaysItsHistory) {
  EXPECT_EQ(run_under_chaos(5).transcript, run_under_chaos(5).transcript);
  EXPECT_NE(run_under_chaos(5).transcript, run_under_chaos(6).transcript);
}

TEST(Chaos, ABrokenVoteIsCaught) {
  std::uint64_t seed = 0;
  while (seed < 1000 && run_under_chaos(seed, true).fault.find("wrong weights") == std::string::npos) ++seed;
  ASSERT_LT(seed, 1000);
  RecordProperty("seed", std::to_string(seed));
  EXPECT_EQ(run_under_chaos(seed).fault, "");
}

}  // namespace
}  // namespace troupe::toy
