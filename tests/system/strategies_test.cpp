// Who keeps which part of the state changes no result, through any change of members.

#include <nlohmann/json.hpp>

#include "tests/system/harness/fixture.hpp"

namespace troupe::test {
namespace {

class Strategies : public DeviceTest {
 protected:
  /// Two buckets, and shards that begin within tensors.
  Strategies() { job_["model.hidden"] = "[64, 4096]"; }

  void use(const std::string& strategy) { job_["train.strategy"] = "'" + strategy + "'"; }
  static std::string bytes_in(const RunFolder& run, const std::string& file) { return read_file(run.path / file); }
};
TROUPE_ON_EACH_DEVICE(Strategies);

TEST_P(Strategies, AllSaveTheSameBytesUnderExact) {
  job_["train.steps"] = "8";
  for (const auto& [optimizer, precision] : {std::pair("'sgd'", "'f32'"),
                                             {"'adam'", "'f32'"},
                                             {"'adamw'", "'f32'"},
                                             {"'rmsprop'", "'f32'"},
                                             {"'adagrad'", "'f32'"},
                                             {"'muon'", "'f32'"},
                                             {"'adamw'", "'bf16'"},
                                             {"'muon'", "'bf16'"}}) {
    job_["optimizer.kind"] = optimizer;
    job_["optimizer.precision"] = precision;
    use("allreduce");
    const RunFolder reference = trained(1);
    for (const auto& [strategy, workers] : {std::pair("sharded", 3), {"central", 2}, {"fully_sharded", 3}}) {
      SCOPED_TRACE(std::string(strategy) + " with " + optimizer + " in " + precision);
      use(strategy);
      const RunFolder run = trained(workers);
      EXPECT_EQ(run.last_step().grad_norm, reference.last_step().grad_norm);
      for (const std::string file : {"model.safetensors", "checkpoints/step-8/optimizer.safetensors"}) {
        EXPECT_FALSE(bytes_in(run, file).empty());
        EXPECT_TRUE(bytes_in(run, file) == bytes_in(reference, file)) << file << " differs";
      }
    }
  }
}

TEST_P(Strategies, WithoutExactOwnersGetOnlyTheirSumsAndStillLogTheSameNorm) {
  job_["train.steps"] = "3";
  job_["train.exact"] = "false";
  const std::vector<Event> expected = trained(1).events("step");
  for (const auto& [strategy, wire, tolerance] : {std::tuple("sharded", "'f32'", 1e-4),
                                                  {"central", "'f32'", 1e-4},
                                                  {"fully_sharded", "'f32'", 1e-4},
                                                  {"fully_sharded", "'bf16'", 2e-2},
                                                  {"sharded", "'bf16'", 2e-2},
                                                  {"allreduce", "'bf16'", 2e-2}}) {
    SCOPED_TRACE(std::string(strategy) + " in " + wire);
    use(strategy);
    job_["train.reduce_precision"] = wire;
    const std::vector<Event> steps = trained(3).events("step");
    EXPECT_NEAR(steps.at(0).loss, expected[0].loss, 1e-6) << "a loss is never rounded";
    for (std::size_t i = 0; i < expected.size(); ++i) {
      EXPECT_NEAR(steps.at(i).loss, expected[i].loss, tolerance);
      EXPECT_NEAR(steps.at(i).grad_norm, expected[i].grad_norm, tolerance * expected[i].grad_norm);
    }
  }
}

// Small buckets give a small model the many gathers of a large one, and poison shows any weight that is read too late.
TEST_P(Strategies, ALanguageModelHasTheSameBytesAndScoresHoweverItsWeightsAreGathered) {
  prefix_ = {"env", "TROUPE_PLAN=small-buckets,poison,always-fuse"};
  const std::map<std::string, std::string> variants[] = {
      {{"model.kind", "'llama'"}, {"train.gradient_checkpointing", "true"}},
      {{"model.kind", "'llama'"}, {"model.tie_embeddings", "false"}, {"optimizer.kind", "'muon'"}},
      {{"model.kind", "'llama'"}, {"lora.rank", "8"}},
      {{"model.kind", "'llama'"}, {"lora.rank", "8"}, {"optimizer.ema", "0.9"}},
      {{"model.kind", "'llama'"}, {"optimizer.precision", "'bf16'"}},
      {{"model.kind", "'llama'"}, {"model.width", "128"}, {"train.precision", "'fp8'"}},
      {{"model.kind", "'llama'"}, {"model.width", "128"}, {"lora.rank", "8"}, {"train.precision", "'fp8'"}},
      {{"model.kind", "'gpt2'"}, {"model.dropout", "0.1"}}};
  for (const auto& variant : variants) {
    job_ = {{"data.kind", "'random'"}, {"data.valid", "0.0003"}, {"model.layers", "3"},      {"model.width", "64"},
            {"model.context", "16"},   {"train.batch", "13"},    {"train.micro_batch", "2"}, {"train.steps", "4"},
            {"train.exact", "true"},   {"train.clip", "0.1"},    {"eval.every", "2"}};
    if (device_ == "cuda") job_["train.precision"] = "'bf16'";
    for (const auto& [key, value] : variant) job_[key] = value;
    const RunFolder reference = trained(1);
    for (const auto& [strategy, workers] : {std::pair("fully_sharded", 3), {"sharded", 2}}) {
      SCOPED_TRACE(std::string(strategy) + " with " + variant.rbegin()->first);
      use(strategy);
      const RunFolder run = trained(workers);
      EXPECT_TRUE(bytes_in(run, "model.safetensors") == bytes_in(reference, "model.safetensors"));
      EXPECT_EQ(bytes_in(run, "checkpoints/step-4/manifest.json"),
                bytes_in(reference, "checkpoints/step-4/manifest.json"));
    }
  }
}

// Under `exact` a fused op's members run in turn, so only here do gathered weights and sharded gradients meet one
// kernel.
TEST_P(Strategies, FusedKernelsWorkOnGatheredWeights) {
  job_ = {{"data.kind", "'random'"}, {"data.valid", "0.0003"},     {"model.kind", "'gpt2'"}, {"model.layers", "2"},
          {"model.width", "128"},    {"model.context", "16"},      {"train.batch", "8"},     {"train.micro_batch", "2"},
          {"train.steps", "2"},      {"train.precision", "'bf16'"}};
  const std::vector<Event> expected = trained(1).events("step");
  prefix_ = {"env", "TROUPE_PLAN=small-buckets,poison,always-fuse"};
  use("fully_sharded");
  const std::vector<Event> steps = trained(2).events("step");
  for (std::size_t i = 0; i < expected.size(); ++i) {
    EXPECT_NEAR(steps.at(i).loss, expected[i].loss, 5e-3);
    EXPECT_NEAR(steps.at(i).grad_norm, expected[i].grad_norm, 0.01 * expected[i].grad_norm);
  }
}

// No small model has to recompute. But a coordinator keeps the choice that is in the run folder while its workers may
// still be there, so the test makes that choice.
TEST_P(Strategies, RecomputationChangesNoByteWhileWeightsAreGathered) {
  prefix_ = {"env", "TROUPE_PLAN=small-buckets,poison"};
  job_ = {{"data.kind", "'random'"},     {"model.kind", "'llama'"}, {"model.layers", "6"},   {"model.width", "64"},
          {"model.context", "16"},       {"train.batch", "13"},     {"train.exact", "true"}, {"train.micro_batch", "3"},
          {"train.steps", "1000000000"}, {"data.valid", "0.0003"},  {"eval.every", "2"}};
  if (device_ == "cuda") job_["train.precision"] = "'bf16'";
  Process& first = train(run_, 1);
  await_training(first, 1);
  first.signal_group(SIGKILL);
  first.wait();

  nlohmann::json record = nlohmann::json::parse(bytes_in(run_, "run.json"));
  const nlohmann::json sharding{{"strategy", "fully_sharded"}, {"copies", 2}, {"activation_budget", 1}};
  record["sharding"] = sharding;
  write_file(run_.path / "run.json", record.dump());
  Process& job = coordinator();
  agent(3);
  await_training(job, 3);
  EXPECT_EQ(nlohmann::json::parse(bytes_in(run_, "run.json"))["sharding"], sharding);
  finish_and_expect_undisturbed(job);
}

TEST_P(Strategies, ShardsMoveWithJoinsAndLeavesAndAKilledOwnerCostsNoStep) {
  for (const char* strategy : {"sharded", "central", "fully_sharded"}) {
    SCOPED_TRACE(strategy);
    run_ = new_run();
    use(strategy);
    job_["train.steps"] = "1000000000";
    Process& job = coordinator();
    Process& first = agent(1);
    await_training(job, 1);
    agent(3);
    await_training(job, 4);
    first.signal_group(SIGTERM);
    EXPECT_EQ(first.wait(), exit_finished);
    for (int victim = 0; victim < 2; ++victim) {
      kill(await_training(job, 3).at(victim), SIGKILL);
    }
    await_training(job, 3);
    EXPECT_THAT(job.output(), testing::Not(testing::HasSubstr("going back")));
    use("allreduce");
    finish_and_expect_undisturbed(job);
  }
}

TEST_P(Strategies, AllSaveAndEvaluateTheSameAverageOfTheWeights) {
  job_["optimizer.ema"] = "0.9";
  job_["train.steps"] = "8";
  job_["eval.every"] = "3";
  for (const auto& [computed, kept] : {std::pair("'f32'", "'f32'"), {"'bf16'", "'f32'"}, {"'bf16'", "'bf16'"}}) {
    job_["train.precision"] = computed;
    job_["optimizer.precision"] = kept;
    use("allreduce");
    const RunFolder reference = trained(1);
    for (const auto& [strategy, workers] :
         {std::pair("allreduce", 2), {"sharded", 3}, {"central", 2}, {"fully_sharded", 3}}) {
      SCOPED_TRACE(std::string(strategy) + " in " + computed + " with state in " + kept);
      use(strategy);
      const RunFolder run = trained(workers);
      for (const std::string file : {"model.safetensors", "checkpoints/step-8/optimizer.safetensors"}) {
        EXPECT_TRUE(bytes_in(run, file) == bytes_in(reference, file)) << file << " differs";
      }
      for (int i = 0; i < 3; ++i) EXPECT_EQ(run.events("eval").at(i).loss, reference.events("eval").at(i).loss);
    }
    Process& eval = troupe({"eval", reference.path, "--json", "--device", device_});
    ASSERT_EQ(eval.wait(), exit_finished);
    EXPECT_NEAR(nlohmann::json::parse(eval.output())["loss"].get<double>(), reference.events("eval").back().loss, 1e-5);
  }
}

// With an evaluation after every step, a change of members is likely to meet the average in use.
TEST_P(Strategies, TheAverageGoesThroughJoinsKillsAndAResumeToTheSameBytes) {
  job_["optimizer.ema"] = "0.9";
  job_["eval.every"] = "1";
  for (const char* strategy : {"sharded", "fully_sharded"}) {
    SCOPED_TRACE(strategy);
    run_ = new_run();
    use(strategy);
    job_["train.steps"] = "1000000000";
    Process& job = coordinator();
    agent(1);
    await_training(job, 1);
    agent(2);
    kill(await_training(job, 3).at(1), SIGKILL);
    await_training(job, 3);
    use("allreduce");
    finish_and_expect_undisturbed(job);
  }
}

TEST_P(Strategies, StateInBf16GoesThroughJoinsKillsAndAResumeToTheSameBytes) {
  job_["optimizer.precision"] = "'bf16'";
  use("fully_sharded");
  Process& job = coordinator();
  agent(1);
  await_training(job, 1);
  agent(2);
  kill(await_training(job, 3).at(1), SIGKILL);
  await_training(job, 3);
  use("allreduce");
  finish_and_expect_undisturbed(job);
}

}  // namespace
}  // namespace troupe::test
