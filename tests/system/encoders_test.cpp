// Whole jobs that tune an encoder of texts or images, and hand it back.

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "tests/system/harness/fixture.hpp"

namespace troupe::test {
namespace {

class TuningEncoders : public DeviceTest {
 protected:
  /// A small BERT on bytes. A text's letter gives its class and its price, and its length varies widely.
  TuningEncoders() {
    std::string rows = "text,kind,other,price\n";
    for (int i = 0; i < 90; ++i) {
      rows += fmt::format("{}{},{},{},{}.5\n", std::string(3 + (i * i % 37), "ab"[i % 2]), i,
                          i % 2 == 0 ? "tea" : "cake", i % 3 == 0 ? "x" : "y", 5000 + (i % 2 * 300) + i);
    }
    write_file(folder_ / "rows.csv", rows);
    std::erase_if(job_,
                  [](const auto& key) { return key.first.starts_with("model.") || key.first.starts_with("data."); });
    job_.erase("eval.metrics");
    images_ = job_;
    job_.insert(
        {{"data.path", "'rows.csv'"}, {"data.text", "'text'"}, {"data.label", "'kind'"}, {"data.valid", "0.2"}});
    job_["train.steps"] = "30";
    job_["train.micro_batch"] = "7";
    job_["optimizer.lr"] = "3e-3";
    tuning_ = job_;
    job_.insert({{"model.kind", "'bert'"},
                 {"model.layers", "2"},
                 {"model.width", "64"},
                 {"model.heads", "2"},
                 {"model.context", "64"},
                 {"data.tokenizer", "'bytes'"}});
  }

  void export_to(const std::string& name, const RunFolder& run, const Words& flags = {}) {
    expect_exit(troupe(Words{"export", run.path, "--to", folder_ / name} + flags), exit_finished);
  }

  /// Trains the job, and leaves one that starts from its export.
  RunFolder go_on_from_export() {
    RunFolder run = trained(1);
    export_to("base", run);
    std::filesystem::remove(folder_ / "base/troupe_run.txt");  // It stands for a published model.
    for (const char* const key : {"data.label", "data.task"}) {
      if (job_.contains(key)) tuning_[key] = job_[key];
    }
    job_ = tuning_;
    job_["model.from"] = "'base'";
    return run;
  }

  nlohmann::json scores_of(const std::string& what) {
    Process& process = troupe({"eval", what, "--json", "--device", device_});
    EXPECT_EQ(process.wait(), exit_finished);
    const std::string output = process.output();
    return nlohmann::json::parse(output.substr(output.rfind("\n{") + 1));
  }

  double loss_of(const std::string& what) { return scores_of(what).at("loss"); }
  nlohmann::json json_in(const std::string& file) const { return nlohmann::json::parse(read_file(folder_ / file)); }

  std::map<std::string, std::string> tuning_, images_;
};
TROUPE_ON_EACH_DEVICE(TuningEncoders);

TEST_P(TuningEncoders, PackedTextsWithDropoutHaveTheSameBytesWhenShardedAndThroughAKill) {
  if (device_ != "cpu") job_["train.precision"] = "'bf16'";
  job_["train.steps"] = "1000000000";
  job_["train.strategy"] = "'fully_sharded'";
  Process& job = train(run_, 3);
  kill(await_training(job, 3).back(), SIGKILL);
  job_["train.strategy"] = "'allreduce'";
  finish_and_expect_undisturbed(job);
}

TEST_P(TuningEncoders, AnExportNamesItsClassesAndAPublishedHeadIsMatchedByThoseNames) {
  const RunFolder run = go_on_from_export();
  nlohmann::json config = json_in("base/config.json");
  EXPECT_EQ(config.at("architectures").at(0), "BertForSequenceClassification");
  EXPECT_EQ(config.at("id2label"), (nlohmann::json{{"0", "cake"}, {"1", "tea"}}));
  EXPECT_EQ(scores_of(run.path).at("accuracy"), 1);
  EXPECT_NEAR(loss_of(job_file()), loss_of(run.path), 1e-6);

  std::filesystem::remove(folder_ / "base/preparation.json");  // As another program would have saved it.
  config["id2label"] = {{"0", "TEA"}, {"1", "CAKE"}};
  write_file(folder_ / "base/config.json", config.dump());
  EXPECT_EQ(scores_of(job_file()).at("accuracy"), 0);

  job_["data.label"] = "'other'";
  job_["train.steps"] = "1";
  expect_exit(train(run_, 1), exit_finished, {"drawn anew", "classifier"});
}

TEST_P(TuningEncoders, AnExportGivesANumberInTheLabelsUnit) {
  job_["data.label"] = "'price'";
  const RunFolder run = go_on_from_export();
  EXPECT_EQ(json_in("base/config.json").at("problem_type"), "regression");
  EXPECT_THAT(floats_in(folder_ / "base/model.safetensors"), testing::Contains(testing::FloatNear(5195, 50)));
  EXPECT_LT(loss_of(run.path), 0.3);
  EXPECT_NEAR(loss_of(job_file()), loss_of(run.path), 1e-4);
}

TEST_P(TuningEncoders, AnAdapterCarriesItsHeadAndAQuantizedModelScoresAlike) {
  go_on_from_export();
  std::filesystem::remove(folder_ / "base/preparation.json");
  job_["data.label"] = "'price'";
  job_["lora.rank"] = "2";
  job_["model.quantize"] = "'int8'";
  const RunFolder run = trained(1);
  const double loss = loss_of(run.path);
  EXPECT_LT(loss, 0.5);
  export_to("adapter", run, {"--format", "peft"});
  EXPECT_EQ(json_in("adapter/adapter_config.json").at("task_type"), "SEQ_CLS");
  job_["lora.from"] = "'adapter'";
  job_["seed"] = "2";
  EXPECT_NEAR(loss_of(job_file()), loss, 1e-4);

  expect_exit(troupe({"quantize", run.path, "--to", folder_ / "small"}), exit_finished);
  EXPECT_NEAR(loss_of(folder_ / "small"), loss, 0.02);
}

TEST_P(TuningEncoders, APublishedOneGetsASmallRateWhichItsHeadsFollows) {
  go_on_from_export();
  job_["train.steps"] = "4";
  const auto expect_rates = [&](double peak, const std::string& of_head) {
    const RunFolder run = trained(1);
    EXPECT_EQ(std::ranges::max(run.events("step"), {}, &Event::lr).lr, peak);
    EXPECT_LT(run.last_step().lr, peak);
    EXPECT_THAT(read_file(run.path / "job.toml"), testing::HasSubstr(of_head));
  };
  job_["optimizer.lr"] = "5e-5";
  expect_rates(5e-5, "lr = 0.0005");
  job_.erase("optimizer.lr");
  expect_rates(1e-4, "lr = 0.001");
  job_["model.freeze"] = "['bert']";
  expect_rates(5e-3, "");
}

TEST_P(TuningEncoders, AnotherLabelIsLearntOnceTheJobDoesWhatItsRefusalSays) {
  job_["train.steps"] = tuning_["train.steps"] = "1";
  go_on_from_export();
  job_["data.label"] = "'other'";
  expect_exit(train(run_, 1), exit_bad_input, {R"(model.new = ["classifier"])"});
  job_["model.new"] = "['classifier']";
  expect_exit(train(run_, 1), exit_finished);
}

TEST_P(TuningEncoders, ThoseOfImagesComeBackFromTheirExports) {
  images_.insert({{"data.kind", "'idx'"}, {"data.path", "'data'"}});
  images_["train.steps"] = "3";
  const std::map<std::string, std::string> sizes{
      {"model.layers", "1"}, {"model.width", "16"}, {"model.heads", "2"}, {"model.patch", "4"}};
  for (const std::string kind : {"vit", "dinov2"}) {
    job_ = images_;
    job_.insert(sizes.begin(), sizes.end());
    job_["model.kind"] = "'" + kind + "'";
    const RunFolder run = trained(1);
    export_to(kind, run);
    EXPECT_EQ(json_in(kind + "/config.json").at("num_channels"), 1);
    job_ = images_;
    job_["model.from"] = "'" + kind + "'";
    EXPECT_NEAR(loss_of(job_file()), loss_of(run.path), 1e-6);
  }
}

TEST_P(TuningEncoders, WhatWeWouldComputeOtherwiseIsRefusedByName) {
  job_["train.steps"] = "1";
  go_on_from_export();
  const nlohmann::json config = json_in("base/config.json");
  for (const auto& [name, value] :
       {std::pair("hidden_act", "relu"), {"position_embedding_type", "relative_key"}, {"model_type", "mpnet"}}) {
    nlohmann::json changed = config;
    changed[name] = value;
    write_file(folder_ / "base/config.json", changed.dump());
    expect_exit(train(run_, 1), exit_bad_input, {"config.json", name, value});
  }
}

}  // namespace
}  // namespace troupe::test
