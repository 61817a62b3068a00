// Whole jobs that act in environments.

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "tests/system/harness/fixture.hpp"
#include "tests/system/harness/scrape.hpp"

namespace troupe::test {
namespace {

using testing::HasSubstr;

/// A small `exact` job without an end, whose three groups and three micro-batches are each uneven.
std::map<std::string, std::string> endless_rl_job(const std::string& algorithm) {
  std::map<std::string, std::string> job{{"rl.algorithm", "'" + algorithm + "'"},
                                         {"rl.environments", "5"},
                                         {"rl.acting_batch", "2"},
                                         {"rl.rollout", "4"},
                                         {"model.hidden", "[16]"},
                                         {"train.batch", "10"},
                                         {"train.micro_batch", "4"},
                                         {"train.exact", "true"},
                                         {"train.steps", "1000000000"},
                                         {"schedule.kind", "'constant'"},
                                         {"eval.every", "200"},
                                         {"eval.episodes", "5"},
                                         {"cluster.dead_after", "'5min'"}};
  if (algorithm == "ppo") job["rl.epochs"] = "2";
  if (algorithm != "ppo") job.insert({{"rl.warmup", "30"}, {"rl.buffer", "101"}});
  return job;
}

class InEnvironments : public DeviceTest {
 protected:
  void use(const std::string& algorithm, const std::string& environment) {
    job_ = endless_rl_job(algorithm);
    job_.insert({{"data.kind", "'environment'"}, {"data.name", "'" + environment + "'"}, {"data.max_steps", "30"}});
  }

  void expect_the_bytes_of_one_worker_through_kills(int kills) {
    Process& job = train(run_, 3);
    for (int victim = 0; victim < kills; ++victim) kill(await_training(job, 3).at(victim % 3), SIGKILL);
    await_training(job, 3);
    EXPECT_THAT(job.output(), testing::Not(HasSubstr("going back")));
    finish_and_expect_undisturbed(job);
  }

  /// NCCL takes seconds to form each group.
  int many_kills() const { return device_ == "cpu" ? 10 : 2; }
};
TROUPE_ON_EACH_DEVICE(InEnvironments);

TEST_P(InEnvironments, PpoHasTheSameBytesOnThreeWorkersWithKills) {
  use("ppo", "CartPole-v1");
  expect_the_bytes_of_one_worker_through_kills(many_kills());
}

TEST_P(InEnvironments, DqnHasTheSameBytesOnThreeWorkersWithKills) {
  use("dqn", "Acrobot-v1");
  expect_the_bytes_of_one_worker_through_kills(many_kills());
}

TEST_P(InEnvironments, SacHasTheSameBytesOnThreeWorkersWithKills) {
  use("sac", "Pendulum-v1");
  expect_the_bytes_of_one_worker_through_kills(many_kills());
}

TEST_P(InEnvironments, PicturesInBf16HaveTheSameBytesToo) {
  use("dqn", "Catch-v0");
  job_["train.precision"] = "'bf16'";
  job_["rl.target_every"] = "2";
  expect_the_bytes_of_one_worker_through_kills(1);
}

using RlJobs = JobTest;

TEST_F(RlJobs, TheCartPoleExampleIsSolvedAndCanBeScoredWatchedAndExported) {
  expect_exit(
      troupe({"train", program_folder() / "../example-jobs/cartpole/job.toml", "--out", run_.path, "--device", "cpu"}),
      exit_finished, {"environment steps/s", "entropy", "on 100 episodes, return"});
  EXPECT_GE(run_.events("eval").back().mean_return, 475);
  EXPECT_GT(run_.last_step().mean_return, 200);
  EXPECT_THAT(read_file(run_.path / "report.html"), HasSubstr(R"({"name":"value_loss","points":[[)"));
  EXPECT_THAT(read_file(std::filesystem::directory_iterator(run_.path / "tensorboard")->path()),
              HasSubstr("train/episode_length"));

  Process& score = troupe({"eval", run_.path, "--json", "--device", "cpu", "--episode", folder_ / "one.gif"});
  ASSERT_EQ(score.wait(), exit_finished);
  const std::string output = score.output();
  EXPECT_NEAR(nlohmann::json::parse(output.substr(output.find('{'))).at("return").get<double>(),
              run_.events("eval").back().mean_return, 1e-6);
  EXPECT_THAT(read_file(folder_ / "one.gif"), testing::AllOf(testing::StartsWith("GIF89a"), testing::EndsWith(";")));

  expect_exit(troupe({"eval", run_.path, "--set", "eval.episodes=3", "--set", "data.max_steps=20"}), exit_finished,
              {"samples 3  return 20 "});
  expect_exit(troupe({"export", run_.path, "--to", folder_ / "exported"}), exit_finished);
  EXPECT_THAT(read_file(folder_ / "exported/model.safetensors"),
              testing::AllOf(HasSubstr("policy.head.weight"), HasSubstr("normalizer.mean")));
}

TEST_F(RlJobs, AScrapeHasTheFiguresOfTheLastStep) {
  program_ = "faulty-rl";
  job_ = endless_rl_job("ppo");
  job_["data.max_steps"] = "5";
  Process& job = train(run_, 1);
  await_training(job, 1);
  job.await("the figures", [&] {
    const std::string text = Scrape(run_).text;
    return text.find(R"(troupe_step_figure{name="episode_length"} 5)") != std::string::npos &&
           text.find("troupe_environment_steps_per_second ") != std::string::npos;
  });
}

TEST_F(RlJobs, ABufferThatCannotFitIsRefusedAtTheStart) {
  job_ = {{"data.kind", "'environment'"}, {"data.name", "'Catch-v0'"},      {"rl.algorithm", "'dqn'"},
          {"rl.buffer", "1000000000"},    {"rl.environment_steps", "5000"}, {"train.batch", "32"}};
  expect_exit(train(run_, 1), exit_bad_input, {"lower rl.buffer"});
  job_["rl.buffer"] = "1000";
  job_["train.strategy"] = "'sharded'";
  expect_exit(train(run_, 2), exit_bad_input, {"train.strategy is \"sharded\""});
}

TEST_F(RlJobs, AnEvaluationWithoutAnEndDoesNotHoldUpAStop) {
  program_ = "faulty-rl";
  job_ = endless_rl_job("ppo");
  job_["data.max_steps"] = "1000000000000";
  Process& job = train(run_, 2);
  job.await("the evaluation", [&] { return run_.last_step().step == 200; });
  job.signal(SIGTERM);
  expect_exit(job, exit_stopped, {"resumes from step 200"});
}

TEST_F(RlJobs, AFaultyEnvironmentIsNamedAndItsJobGoesOnUnchangedOnceItIsMended) {
  program_ = "faulty-rl";
  for (const auto& [fault, workers, words] : {std::tuple("throws", 2, "failed: no licence"),
                                              {"hangs", 1, "has not returned within rl.timeout"},
                                              {"nan", 1, "failed: its reward is"},
                                              {"blind", 2, "failed: value 0 of its observation is inf"}}) {
    run_ = new_run();
    job_ = endless_rl_job("dqn");
    job_["train.steps"] = "20";
    job_["data.max_steps"] = "60";
    prefix_ = {"env", std::string("FAULT=") + fault};
    const Words impatience = std::string(fault) == "hangs" ? Words{"--set", "rl.timeout=5s"} : Words();
    expect_exit(train(run_, workers, impatience), exit_failed,
                {"the environment, in step 50 of the episode with the seed ", words, "step 11 is saved"});
    prefix_ = {};
    ASSERT_EQ(train(run_, 1).wait(), exit_finished);
    expect_undisturbed();
  }
}

TEST_F(RlJobs, AnEnvironmentThatCannotSaveItselfGoesThroughAKillAndAResume) {
  program_ = "faulty-rl";
  job_ = endless_rl_job("ppo");
  job_.insert({{"data.can_save", "false"}, {"data.max_steps", "20"}});
  Process& job = train(run_, 2);
  kill(await_training(job, 2).at(0), SIGKILL);
  await_training(job, 2);
  job.signal(SIGTERM);
  expect_exit(job, exit_stopped, {"cannot save itself"});
  const std::int64_t steps = run_.last_step().step + 1500;
  job_["train.steps"] = std::to_string(steps);
  ASSERT_EQ(train(run_, 1).wait(), exit_finished);
  EXPECT_EQ(run_.events("step").size(), steps);
  EXPECT_EQ(run_.events("eval").back().mean_return, 20);
}

}  // namespace
}  // namespace troupe::test
