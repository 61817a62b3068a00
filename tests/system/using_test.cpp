// eval, predict, export and quantize, on the runs that a user's files make.

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/system/harness/fixture.hpp"

namespace troupe::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

class Using : public JobTest {
 protected:
  std::string answer(const Words& arguments) {
    Process& command = troupe(arguments);
    expect_exit(command, exit_finished);
    return command.output();
  }

  json evaluated(const fs::path& what, const Words& flags = {}) {
    const std::string output = answer(Words{"eval", what, "--json", "--device", "cpu"} + flags);
    return json::parse(output.substr(output.find('{')));
  }

  /// A plant costs 1000 for each unit of height, and 5000 more if it is red. Those that cost over 7000 are dear.
  void use_plants(const std::string& label, const std::string& ignored) {
    std::string table = "height,colour,price,verdict\n";
    for (int i = 0; i < 200; ++i) {
      const int price = (1000 * (i % 10)) + (i % 3 == 0 ? 5000 : 0);
      table +=
          fmt::format("{},{},{},{}\n", i % 10, i % 3 == 0 ? "red" : "green", price, price > 7000 ? "=dear" : "cheap");
    }
    write_file(folder_ / "plants.csv", table);
    write_file(folder_ / "new.csv", "Colour;height\r\nred;9\r\ngreen;1\r\n");
    job_ = {{"model.kind", "'mlp'"},
            {"data.kind", "'csv'"},
            {"data.path", "'plants.csv'"},
            {"data.valid", "0.2"},
            {"data.label", "'" + label + "'"},
            {"data.ignore", "['" + ignored + "']"},
            {"train.batch", "32"},
            {"train.epochs", "40"},
            {"optimizer.lr", "0.01"},
            {"schedule.kind", "'cosine'"}};
  }
};

TEST_F(Using, EvaluatingTheSavedModelGivesTheLoggedScoreOnAnyNumberOfWorkers) {
  job_["train.steps"] = "10";
  const RunFolder run = trained(3);
  const Event logged = run.events("eval").back();
  for (const char* const workers : {"1", "3"}) {
    const json scores = evaluated(run.path, {"--workers", workers, "--threads", "1"});
    EXPECT_EQ(scores["step"], 10);
    EXPECT_EQ(scores["samples"], logged.samples);
    EXPECT_EQ(scores["accuracy"], logged.accuracy);
    EXPECT_NEAR(scores["loss"], logged.loss, 1e-6);
  }
  EXPECT_EQ(evaluated(job_file())["step"], 0);
  expect_exit(troupe({"eval", folder_}), exit_bad_input, {"is not a run folder"});
}

TEST_F(Using, ARunWithItsStateInBf16IsHalfAsLargeAndServesEveryCommand) {
  use_plants("verdict", "price");
  job_["model.hidden"] = "[256, 256]";
  job_["train.epochs"] = "4";
  const RunFolder wide = trained(1);
  job_["optimizer.precision"] = "'bf16'";
  const RunFolder run = trained(1);
  const fs::path checkpoint = "checkpoints/step-20";
  for (const fs::path& file : {fs::path("model.safetensors"), checkpoint / "optimizer.safetensors"}) {
    EXPECT_NEAR(static_cast<double>(file_size(run.path / file)) / file_size(wide.path / file), 0.5, 0.01) << file;
  }

  const double loss = run.events("eval").back().loss;
  EXPECT_NEAR(evaluated(run.path)["loss"], loss, 1e-5);
  EXPECT_NEAR(evaluated(run.path / checkpoint)["loss"], loss, 1e-5);
  EXPECT_THAT(answer({"predict", run.path, folder_ / "new.csv"}), testing::HasSubstr("cheap"));
  answer({"export", run.path, "--to", folder_ / "exported"});
  answer({"quantize", run.path, "--to", folder_ / "small"});
  EXPECT_NEAR(evaluated(folder_ / "small")["loss"], loss, 0.02);
  for (const fs::path& from : {run.path, run.path / checkpoint, folder_ / "exported"}) {
    for (const std::string precision : {"f32", "bf16"}) {
      const Words flags{"--set", "model.from=" + from.string(), "--set", "optimizer.precision=" + precision};
      EXPECT_NEAR(evaluated(job_file(), flags)["loss"], loss, 1e-5) << from << " in " << precision;
    }
  }
}

TEST_F(Using, DataThatHasChangedIsNotScoredAsIfItHadBeenHeldOut) {
  job_["train.steps"] = "2";
  job_["data.valid"] = "0.3";
  const RunFolder run = trained(1);
  answer({"quantize", run.path, "--to", folder_ / "small"});
  write_images(folder_ / "data", 131, 37);
  for (const fs::path& model : {run.path, folder_ / "small"}) {
    expect_exit(troupe({"eval", model, "--device", "cpu"}), exit_bad_input, {"data has changed", "--data"});
  }
}

TEST_F(Using, BatchNormLearnsAlikeOnAnyNumberOfWorkersWithoutAMicroBatch) {
  job_["train.steps"] = "3";
  job_["train.batch"] = "64";
  job_["train.exact"] = "false";
  job_.erase("train.micro_batch");
  EXPECT_NEAR(trained(1).last_step().loss, trained(3).last_step().loss, 1e-4);
}

TEST_F(Using, ARunNamesTheClassesOfNewRowsWithoutItsTrainingData) {
  use_plants("verdict", "price");
  const RunFolder run = trained(2);
  fs::rename(folder_ / "plants.csv", folder_ / "moved.csv");
  EXPECT_THAT(answer({"predict", run.path, folder_ / "new.csv"}),
              testing::MatchesRegex("line,label,probability\n2,\"?'=dear\"?,[01][.0-9]*\n3,cheap,[01][.0-9]*\n"));
  const json scores = evaluated(run.path, {"--data", folder_ / "moved.csv"});
  EXPECT_EQ(scores["samples"], 200);
  EXPECT_GT(scores["accuracy"], 0.95);

  write_file(folder_ / "plants.csv", read_file(folder_ / "moved.csv") + "70,red,75000,=dear\n70,red,75000,=dear\n");
  expect_exit(troupe({"eval", run.path}), exit_bad_input, {"no longer"});
}

TEST_F(Using, AnExportedModelReadsAnotherTableAsItReadItsOwn) {
  use_plants("verdict", "price");
  const RunFolder run = trained(1);
  answer({"export", run.path, "--to", folder_ / "model"});
  const double loss = evaluated(run.path, {"--data", folder_ / "plants.csv"})["loss"];
  write_file(folder_ / "more.csv", "height,colour,price,verdict\n50,blue,0,=dear\n70,red,0,=dear\n0,amber,0,cheap\n");
  job_.erase("data.valid");
  job_.insert_or_assign("data.path", "'more.csv'");
  job_.insert_or_assign("model.from", "'model'");
  EXPECT_NEAR(evaluated(job_file(), {"--data", folder_ / "plants.csv"})["loss"], loss, 1e-5);
}

TEST_F(Using, ARunThatStoppedEarlyIsUsedAtItsBestStep) {
  job_.insert({{"eval.stop_on", "'loss'"}, {"eval.patience", "2"}});
  job_["eval.every"] = "2";
  job_["optimizer.lr"] = "0.5";
  const RunFolder run = trained(1);
  const Event best = std::ranges::min(run.events("eval"), {}, &Event::loss);
  ASSERT_LT(best.step, run.last_step().step);
  fs::remove(run.path / "status.json");
  const json scores = evaluated(run.path);
  EXPECT_EQ(scores["step"], best.step);
  EXPECT_NEAR(scores["loss"], best.loss, 1e-5);
}

TEST_F(Using, ADamagedCheckpointGivesWayToTheOneBeforeAndStaysWhereItIs) {
  job_["train.steps"] = "14";
  job_["checkpoint.every"] = "7";
  const RunFolder run = trained(1);
  fs::remove(run.path / "model.safetensors");
  fs::resize_file(run.tensor_files(14).at(0), 100);
  expect_exit(troupe({"eval", run.path, "--device", "cpu"}), exit_finished, {"warning", "step 14", "step 7  samples"});
  EXPECT_THAT(run.checkpoints(), testing::ElementsAre(7, 14));
  fs::resize_file(run.tensor_files(7).at(0), 100);
  expect_exit(troupe({"export", run.path, "--to", folder_ / "x"}), exit_bad_input, {"checkpoint of step 7"});
}

TEST_F(Using, TheRunOfAnotherProgramIsLeftToThatProgram) {
  job_["train.steps"] = "1";
  const RunFolder run = trained(1);
  write_file(run.path / "job.toml", "train = {steps = 1, batch = 20}\n");
  expect_exit(troupe({"eval", run.path}), exit_bad_input, {"give the command to that program"});
}

TEST_F(Using, TheImagesOfAnIdxFileAreNumberedAsLinesAre) {
  job_["train.steps"] = "1";
  EXPECT_THAT(answer({"predict", trained(1).path, folder_ / "data/t10k-images-idx3-ubyte", "--format", "jsonl"}),
              testing::StartsWith(R"({"image":0,"label":")"));
}

TEST_F(Using, ARegressionAnswersAndIsScoredInTheLabelsOwnUnit) {
  use_plants("price", "verdict");
  job_["data.task"] = "'regression'";
  const RunFolder run = trained(1);
  std::istringstream lines(answer({"predict", run.path, folder_ / "new.csv", "--format", "jsonl"}));
  for (const double price : {14000, 1000}) {
    json row;
    lines >> row;
    EXPECT_NEAR(row["prediction"], price, 300);
  }
  const json scores = evaluated(run.path);
  EXPECT_THAT(scores["mae"].get<double>(), testing::AllOf(testing::Gt(1), testing::Lt(200)));
  EXPECT_GE(scores["rmse"], scores["mae"]);
}

TEST_F(Using, WhatInitWritesForATableTrainsAndPredicts) {
  std::string table = "text,label\n";
  for (int i = 0; i < 40; ++i) table += "good,yes\nbad,no\n";
  write_file(folder_ / "table.csv", table);
  prefix_ = {"env", "--chdir", folder_};
  for (const std::string kind : {"mlp", "text-classifier"}) {
    answer({"init", kind, kind + ".toml"});
    answer({"train", kind + ".toml", "--out", kind, "--device", "cpu", "--set", "data.path=table.csv"});
    EXPECT_THAT(answer({"predict", kind, "table.csv"}), testing::ContainsRegex("\n2,yes,.*\n3,no,"));
  }
}

TEST_F(Using, AnExportedModelIsAStartingPointThatScoresTheSameAndIsNeverOverwritten) {
  write_file(folder_ / "text", std::string(40, 'a') + "to be, or not to be, that is the question");
  const std::map<std::string, std::string> data{
      {"data.kind", "'text'"}, {"data.path", "'text'"}, {"data.valid", "0.3"}, {"train.batch", "4"}};
  job_ = data;
  job_.insert({{"model.kind", "'llama'"}, {"model.width", "32"}, {"model.context", "8"}, {"train.steps", "5"}});
  for (const std::string name : {"plain", "adapted"}) {
    const RunFolder run = trained(1);
    fs::remove_all(folder_ / "plain");
    answer({"export", run.path, "--to", folder_ / name});
    expect_exit(troupe({"export", run.path, "--to", folder_ / name}), exit_bad_input, {"not empty"});
    answer({"export", run.path, "--to", folder_ / "gguf" / name, "--format", "gguf"});
    EXPECT_TRUE(read_file(folder_ / "gguf" / name / "model.gguf").starts_with("GGUF"));
    job_ = data;
    job_["model.from"] = "'" + name + "'";
    EXPECT_NEAR(evaluated(job_file())["loss"], run.events("eval").back().loss, 1e-5);
    job_.insert({{"lora.rank", "2"}, {"train.steps", "5"}, {"optimizer.lr", "0.05"}});
  }
}

TEST_F(Using, AQuantizedModelIsSmallerAnswersAlikeAndIsNeverTrainedOrOverwritten) {
  use_plants("verdict", "price");
  job_["model.hidden"] = "[128, 128]";
  job_["train.epochs"] = "10";
  const RunFolder run = trained(1);
  const fs::path small = folder_ / "small";
  answer({"quantize", run.path, "--scheme", "int8", "--to", small});
  EXPECT_LT(fs::file_size(small / "model.safetensors"), 0.35 * fs::file_size(run.path / "model.safetensors"));
  const json before = evaluated(run.path);
  const json after = evaluated(small, {"--workers", "2"});
  EXPECT_EQ(after["step"], before["step"]);
  EXPECT_NE(after["loss"], before["loss"]);
  EXPECT_NEAR(after["loss"], before["loss"], 0.01);

  expect_exit(troupe({"quantize", run.path, "--to", small}), exit_bad_input, {"not empty"});
  expect_exit(troupe({"quantize", small, "--to", folder_ / "x"}), exit_bad_input, {"quantized already"});
  expect_exit(troupe({"quantize", run.path, "--scheme", "int3", "--to", folder_ / "x"}), exit_bad_input, {"int4"});
  expect_exit(troupe({"train", job_file(), "--out", small, "--device", "cpu"}), exit_bad_input, {"not a run folder"});
  EXPECT_FALSE(fs::exists(folder_ / "x"));

  answer({"export", small, "--to", folder_ / "wide"});
  EXPECT_NEAR(evaluated(job_file(), {"--set", "model.from=" + (folder_ / "wide").string()})["loss"], after["loss"],
              1e-3);
  fs::rename(folder_ / "plants.csv", folder_ / "moved.csv");
  EXPECT_THAT(answer({"predict", small, folder_ / "new.csv"}), testing::ContainsRegex("\n2,.*=dear.*\n3,cheap,"));
  EXPECT_EQ(evaluated(small, {"--data", folder_ / "moved.csv"})["samples"], 200);
}

TEST_F(Using, ALanguageModelWithAdaptersGeneratesTheSameOnceItIsQuantized) {
  std::string text;
  for (int i = 0; i < 100; ++i) text += "abcde";
  write_file(folder_ / "text", text);
  job_ = {{"model.kind", "'gpt2'"}, {"model.layers", "1"},     {"model.width", "32"}, {"model.context", "8"},
          {"data.kind", "'text'"},  {"data.path", "'text'"},   {"data.valid", "0.2"}, {"train.batch", "8"},
          {"train.steps", "300"},   {"optimizer.lr", "0.003"}, {"lora.rank", "4"},    {"lora.train", "['*.wte']"}};
  const RunFolder run = trained(1);
  for (const std::string scheme : {"int8", "int4"}) {
    answer({"quantize", run.path, "--scheme", scheme, "--to", folder_ / scheme});
    EXPECT_THAT(answer({"generate", folder_ / scheme, "--prompt", "cd", "--tokens", "9", "--temperature", "0"}),
                testing::HasSubstr("cdeabcdeabc\n"));
    EXPECT_NEAR(evaluated(folder_ / scheme)["loss"], run.events("eval").back().loss, 0.02);
  }
}

}  // namespace
}  // namespace troupe::test
