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

}  // namespace
}  // namespace troupe::test
