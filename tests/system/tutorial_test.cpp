#include "tests/system/harness/fixture.hpp"

namespace troupe::test {
namespace {

using Tutorial = JobTest;

TEST_F(Tutorial, LearnsTheSpiralsOnTwoWorkers) {
  expect_exit(start({program_folder() / "spirals", "train", program_folder() / "../spirals.toml", "--out", run_.path,
                     "--workers", "2", "--device", "cpu"}),
              exit_finished);
  ASSERT_EQ(run_.events("eval").size(), 10);
  EXPECT_GT(run_.events("eval").back().accuracy, 0.95);
}

TEST_F(Tutorial, LearnsToLand) {
  expect_exit(start({program_folder() / "lander", "train", program_folder() / "../lander.toml", "--out", run_.path,
                     "--device", "cpu"}),
              exit_finished);
  EXPECT_GT(run_.events("eval").back().mean_return, 8);
}

}  // namespace
}  // namespace troupe::test
