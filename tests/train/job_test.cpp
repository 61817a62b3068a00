#include "troupe/train/job.hpp"

#include "tests/core/fixtures.hpp"

namespace troupe::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::StartsWith;

Job job_with(const std::vector<std::string>& overrides) {
  const auto config = Config::parse("train.batch = 8", "job.toml", overrides);
  Job job = Job::read(config);
  config.reject_unknown_keys();
  return job;
}

TEST(Job, ReadsEveryKey) {
  const Job job = job_with({"seed=7",
                            "train.epochs=2",
                            "train.steps=30",
                            "train.micro_batch=4",
                            "train.precision=bf16",
                            "train.strategy=sharded",
                            "cluster.balance=false",
                            "eval.stop_on=accuracy",
                            "eval.patience=9",
                            "eval.min_delta=0.5",
                            "train.exact=true",
                            "train.clip=1",
                            "train.max_skipped=3",
                            "eval.every=5",
                            "checkpoint.every=6",
                            "checkpoint.keep=4",
                            "checkpoint.best=accuracy",
                            "cluster.dead_after=250ms",
                            "cluster.stuck_after=1.5 min",
                            "cluster.patience=2h"});
  EXPECT_EQ(job.seed, 7);
  EXPECT_EQ(job.train.epochs, 2);
  EXPECT_EQ(job.train.steps, 30);
  EXPECT_EQ(job.train.batch, 8);
  EXPECT_EQ(job.train.micro_batch, 4);
  EXPECT_EQ(job.train.precision, DType::bf16);
  EXPECT_TRUE(job.train.exact);
  EXPECT_EQ(job.train.clip, 1.0);
  EXPECT_EQ(job.train.max_skipped, 3);
  EXPECT_EQ(job.train.sharding.strategy, Job::Strategy::sharded);
  EXPECT_EQ(job_with({"train.reduce_precision=bf16"}).train.reduce_precision, DType::bf16);
  EXPECT_EQ(job.eval.every, 5);
  EXPECT_EQ(job.eval.stopping.value().patience, 9);
  EXPECT_EQ(job.eval.stopping.value().min_delta, 0.5);
  EXPECT_FALSE(job.cluster.balance);
  EXPECT_EQ(std::get<std::int64_t>(job.checkpoint.every), 6);
  EXPECT_EQ(job.checkpoint.keep, 4);
  EXPECT_EQ(job.checkpoint.best, "accuracy");
  EXPECT_EQ(job.cluster.dead_after, 250ms);
  EXPECT_EQ(job.cluster.stuck_after, 90s);
  EXPECT_EQ(job.cluster.patience, 2h);
}

TEST(Job, ItsDefaultsAreWrittenOutAndReadBack) {
  const auto config = Config::parse("train.batch = 8");
  Job::read(config);
  const std::map<std::string, std::string> full = {{"seed", "0"},
                                                   {"train.batch", "8"},
                                                   {"train.epochs", "1"},
                                                   {"train.exact", "false"},
                                                   {"train.max_skipped", "10"},
                                                   {"train.precision", R"("f32")"},
                                                   {"train.reduce_precision", R"("f32")"},
                                                   {"cluster.balance", "true"},
                                                   {"train.strategy", R"("auto")"},
                                                   {"eval.every", R"("auto")"},
                                                   {"edition", "2"},
                                                   {"checkpoint.every", R"("5min")"},
                                                   {"checkpoint.keep", "2"},
                                                   {"cluster.dead_after", R"("5s")"},
                                                   {"cluster.stuck_after", R"("5min")"},
                                                   {"cluster.patience", R"("10min")"}};
  EXPECT_EQ(config.entries(), full);
  const Job job = Job::read(Config::parse(config.to_toml()));
  EXPECT_EQ(job.eval.every, std::nullopt);
  EXPECT_EQ(std::get<Job::Duration>(job.checkpoint.every), 5min);
  EXPECT_EQ(job.cluster.dead_after, 5s);
}

TEST(Job, AValueOutOfRangeIsRefusedByItsKey) {
  for (const std::string bad : {"seed=-1",
                                "train.epochs=0",
                                "train.steps=-5",
                                "train.batch=0",
                                "train.batch=3000000000",
                                "train.micro_batch=0",
                                "train.micro_batch=9",
                                "train.precision=f16",
                                "train.strategy=zero",
                                "eval.patience=2",
                                "train.clip=0",
                                "train.max_skipped=0",
                                "eval.every=0",
                                "eval.every=2.5",
                                "eval.every=step",
                                "checkpoint.every=0",
                                "checkpoint.every=epoch",
                                "checkpoint.keep=0",
                                "cluster.dead_after=5",
                                "cluster.dead_after=5m",
                                "cluster.dead_after=0s",
                                "cluster.dead_after=-1s",
                                "cluster.dead_after=s",
                                "cluster.stuck_after=50ms",
                                "cluster.patience=nans",
                                "cluster.patience=1e30h"}) {
    EXPECT_THAT(refusal([&] { job_with({bad}); }), StartsWith("--set: " + bad.substr(0, bad.find('=')) + " is "))
        << bad;
  }
}

TEST(Job, ExactNeedsAMicroBatch) {
  EXPECT_THAT(refusal([] { job_with({"train.exact=true"}); }), HasSubstr("train.exact needs it"));
}

TEST(Job, ExactSumsAreNeverRounded) {
  EXPECT_THAT(refusal([] { job_with({"train.exact=true", "train.micro_batch=2", "train.reduce_precision=bf16"}); }),
              HasSubstr("never rounded"));
}

}  // namespace
}  // namespace troupe::test
