// Whole jobs that train a tiny language model on rewards.

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "tests/system/harness/fixture.hpp"

namespace troupe::test {
namespace {

class Grpo : public DeviceTest {
 protected:
  Grpo() {
    std::string prompts;
    for (int i = 0; i < 40; ++i) prompts += fmt::format(R"({{"prompt": "{}", "answer": {}}})", i * 5, i) + "\n";
    write_file(folder_ / "prompts.jsonl", prompts);
    job_ = {{"model.kind", "'llama'"},  {"model.layers", "1"},         {"model.width", "32"},
            {"model.heads", "2"},       {"data.kind", "'prompts'"},    {"data.path", "'prompts.jsonl'"},
            {"data.valid", "0.2"},      {"rl.algorithm", "'grpo'"},    {"rl.group", "4"},
            {"rl.answer_tokens", "4"},  {"reward.pattern", "'[a-z]'"}, {"train.batch", "5"},
            {"train.micro_batch", "2"}, {"train.exact", "true"},       {"train.steps", "1000000000"},
            {"optimizer.lr", "0.01"},   {"eval.every", "20"},          {"cluster.dead_after", "'5min'"}};
  }

  double score_of(const Words& arguments) {
    Process& eval = troupe(Words{"eval", "--json", "--device", device_} + arguments);
    EXPECT_EQ(eval.wait(), exit_finished);
    const std::string output = eval.output();
    return nlohmann::json::parse(output.substr(output.find("{\"event\""))).at("return");
  }
};
TROUPE_ON_EACH_DEVICE(Grpo);

TEST_P(Grpo, RaisesTheRewardOnHeldOutPrompts) {
  job_["train.steps"] = "80";
  job_["rl.group"] = "16";
  job_["reward.pattern"] = "'^[0-9]'";
  EXPECT_EQ(score_of({job_file()}), 0);
  const RunFolder run = trained(1);
  EXPECT_LT(run.events("step").front().mean_return, 0.2);
  EXPECT_EQ(run.events("eval").back().mean_return, 1);
  EXPECT_EQ(score_of({run.path}), 1);

  write_file(folder_ / "other.csv", "Question\n\"Far longer than any that it has seen, is it not?\"\n1\n2\n");
  EXPECT_GT(score_of({run.path, "--data", folder_ / "other.csv"}), 0.5);
  Process& asked =
      troupe({"generate", run.path, "--chat", "--prompt", "5", "--tokens", "1", "--temperature", "0", "--json"});
  ASSERT_EQ(asked.wait(), exit_finished);
  EXPECT_THAT(asked.output(), testing::ContainsRegex(R"("text":"[0-9]")"));
}

TEST_P(Grpo, HasTheSameBytesThroughAKillWhetherWholeOrWithLoraAndAKlTerm) {
  for (const bool adapts : {false, true}) {
    run_ = new_run();
    job_["train.steps"] = "1000000000";
    job_["train.strategy"] = adapts ? "'allreduce'" : "'sharded'";
    if (adapts) job_.insert({{"lora.rank", "2"}, {"rl.kl_weight", "0.1"}, {"rl.temperature", "0.8"}});
    Process& job = train(run_, 3);
    kill(await_training(job, 3).at(1), SIGKILL);
    await_training(job, 3);
    finish_and_expect_undisturbed(job);
    EXPECT_GT(std::ranges::max(run_.events("step"), {}, &Event::grad_norm).grad_norm, 0);
  }
}

TEST_P(Grpo, AFaultyRewardIsNamedWithItsPrompt) {
  program_ = "faulty-rl";
  job_.erase("data.valid");
  for (const auto& [fault, words] : {std::pair("throws", "failed: no licence"), {"nan", "failed: it is nan"}}) {
    prefix_ = {"env", std::string("FAULT=") + fault};
    expect_exit(train(new_run(), 1), exit_failed, {"prompts.jsonl:8: the reward for the answer ", words});
  }
}

TEST_P(Grpo, ARunWithAProgramsOwnRewardIsExportedButNotScoredByAnother) {
  program_ = "faulty-rl";
  job_["train.steps"] = "2";
  const RunFolder run = trained(1);
  program_ = "troupe";
  expect_exit(troupe({"export", run.path, "--to", folder_ / "exported"}), exit_finished);
  expect_exit(troupe({"eval", run.path}), exit_bad_input, {"give the command to that program"});
}

TEST_P(Grpo, PromptsThatCouldNeverBeJudgedAreRefusedByTheirLine) {
  job_.erase("data.valid");
  job_["reward.number"] = "1";
  for (const auto& [second, words] : std::vector<std::pair<std::string, std::string>>{
           {R"({"prompt": "b"})", R"(:2: has no "answer" for reward.number)"},
           {R"({"prompt": "b", "answer": "many"})", R"(:2: its answer is "many", expected a number)"},
           {R"({"text": "b"})", R"(:2: has the fields ["text"], expected "prompt")"},
           {fmt::format(R"({{"prompt": "{:b<200}", "answer": 1}})", ""), "but model.context is only 128"}}) {
    write_file(folder_ / "prompts.jsonl", "{\"prompt\": \"a\", \"answer\": 1}\n" + second + "\n");
    expect_exit(train(run_, 1), exit_bad_input, {words});
  }
}

}  // namespace
}  // namespace troupe::test
