#include "tests/system/harness/fixture.hpp"

namespace troupe::test {
namespace {

using Augmenting = DeviceTest;
TROUPE_ON_EACH_DEVICE(Augmenting);

TEST_P(Augmenting, GivesTheSameBytesOnAnyWorkers) {
  job_["train.steps"] = "8";
  const auto weights = [&](int workers) { return read_file(trained(workers).path / "model.safetensors"); };
  const std::string plain = weights(1);
  job_.insert({{"data.color_jitter", "0.4"},
               {"data.rotation", "15"},
               {"data.rand_augment", "9"},
               {"data.random_erasing", "0.25"},
               {"data.mixup", "0.2"},
               {"data.cutmix", "1"}});
  const std::string alone = weights(1);
  EXPECT_TRUE(alone != plain);
  EXPECT_TRUE(weights(3) == alone);
}

}  // namespace
}  // namespace troupe::test
