// The `data.` keys that augment images in the training step.

#include <fmt/format.h>

#include "tests/core/fixtures.hpp"
#include "tests/library/fixtures.hpp"
#include "troupe/graph/detail/trace.hpp"
#include "troupe/jobs/detail/mixing.hpp"

namespace troupe::testing {
namespace {

const std::vector<std::string> augmentation_keys{"color_jitter = 0.4", "color_jitter = [0, 0, 0, 0.2]", "rotation = 30",
                                                 "rand_augment = 9",   "random_erasing = 0.5",          "mixup = 0.4",
                                                 "cutmix = 1"};

/// A small net on a folder of noisy pictures. Each step holds all of them.
class AugmentationKeys : public OnDevice {
 protected:
  AugmentationKeys() {
    for (const auto& [name, file] : with_prefix(reference("images"), "file.")) {
      const std::string_view bytes(reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size());
      folder_.write((name.starts_with("exif") ? "a/" : "b/") + name, bytes);
    }
  }

  std::string job(const std::string& keys, int micro_batch = 64) const {
    return fmt::format(
        "model.kind = 'mlp'\ntrain = {{steps = 2, batch = 64, micro_batch = {}, precision = 'f32'}}\n"
        "[data]\nkind = 'images'\npath = '{}'\nvalid = 0.2\nsize = 8\nmin_area = 1\n{}",
        micro_batch, folder_.path().string(), keys);
  }

  struct Losses {
    double first, second, evaluation;
  };

  Losses losses(const std::string& keys, int micro_batch = 64) const {
    Trainer trainer(jobs::builtin_task, job(keys, micro_batch), device());
    return {trainer.measure(Step{1}).loss, trainer.measure(Step{2}).loss, trainer.evaluate().at("loss")};
  }

 private:
  test::ScratchFolder folder_;
};

TEST_P(AugmentationKeys, DrawAnewInEachStepAlikeHoweverTheBatchIsCutAndNeverInEvaluation) {
  const Losses plain = losses("");
  EXPECT_NEAR(plain.first, plain.second, 1e-5);
  for (const std::string& key : augmentation_keys) {
    SCOPED_TRACE(key);
    const Losses whole = losses(key);
    EXPECT_GT(std::abs(whole.first - plain.first), 1e-4);
    EXPECT_GT(std::abs(whole.first - whole.second), 1e-4);
    EXPECT_EQ(whole.evaluation, plain.evaluation);
    EXPECT_NEAR(losses(key, 6).first, whole.first, 1e-5);
  }
}

TEST_P(AugmentationKeys, ChangeNothingAtZeroAndNextToNothingNearIt) {
  const double plain = losses("").first;
  EXPECT_EQ(losses("color_jitter = 0\nrotation = 0\nrand_augment = 0\nrandom_erasing = 0\nmixup = 0\ncutmix = 0").first,
            plain);
  // So the normalisation is undone, and done again.
  EXPECT_NEAR(losses("color_jitter = [1e-6, 1e-6, 1e-6, 1e-7]\nrotation = 1e-6").first, plain, 1e-5);
}

TEST_P(AugmentationKeys, GiveEachLabelItsShareOfTheLoss) {
  // Image i is all i and has the label i. For outputs (0, v) of a mixed image of mean v, label 1 has the share v.
  const std::vector<float> levels{0, 0, 0, 0, 1, 1, 1, 1};
  const data::Splits data{
      .train = rows_of(HostTensor(levels, {2, 1, 2, 2}), HostTensor(std::vector{0, 1}, {2}), {0, 1}), .classes = 2};
  const Config config = Config::parse("data = {mixup = 2, cutmix = 2}");
  detail::Trace trace;
  trace.training = true;
  trace.samples = 20;
  trace.counters = Tensor(std::vector{1, 2, 0, 0}, {4}, device());
  Tensor share;
  const auto model = [&](const Tensor& images) {
    share = mean(images, {1, 2, 3});
    return stack({fill(share, 0), share}, 1);
  };
  const Batch batch{repeat(Tensor(levels, {2, 1, 2, 2}, device()), {10, 1, 1, 1}), repeat(arange(2, {device()}), {10})};
  const Output output = detail::Mixing(config, data)(batch, model, detail::Head(config, data));
  EXPECT_NEAR(output.loss.item(), sum(softplus(share) - square(share)).item(), 1e-4);
  EXPECT_NEAR(output.count.item(), 20, 1e-5);
  EXPECT_GT(sum(share > 0.1 && share < 0.9).item(), 5);
}

TEST_P(AugmentationKeys, ThatPairImagesTakeTheMicroBatchFromTheJobAlone) {
  const auto matters = [&](const std::string& keys) {
    const Config config = Config::parse(job(keys));
    return jobs::builtin_task(config).workload(config)->outline().micro_batch_matters;
  };
  EXPECT_TRUE(matters("mixup = 0.2"));
  EXPECT_TRUE(matters("cutmix = 1"));
  EXPECT_FALSE(matters("rand_augment = 9"));
}

TEST_P(AugmentationKeys, AreRefusedWithTheirLineAndRange) {
  const auto reading = [&](const std::string& keys, int micro_batch = 64) {
    return [text = job(keys, micro_batch)] { jobs::builtin_task(Config::parse(text)); };
  };
  EXPECT_THAT(reading("rotation = 360"), refuses("job.toml:9: data.rotation is 360.0, expected degrees from 0 to 180"));
  EXPECT_THAT(reading("random_erasing = 25"), refuses("a probability from 0 to 1"));
  EXPECT_THAT(reading("mixup = nan"), refuses("data.mixup"));
  EXPECT_THAT(reading("color_jitter = [0.4, 0.4]"), refuses("[brightness, contrast, saturation, hue]"));
  EXPECT_THAT(reading("rand_augment_operations = 0"), refuses("from 1 to 10"));
  EXPECT_THAT(reading("cutmix = 1", 1), refuses("train.micro_batch is 1, expected at least 2"));
}

TROUPE_ON_EVERY_DEVICE(AugmentationKeys);

}  // namespace
}  // namespace troupe::testing
