// Whole jobs that tune a model in bf16 on conversations and preferences, and hand it back.

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>
#include <ranges>

#include "tests/system/harness/fixture.hpp"

namespace troupe::test {
namespace {

class Tuning : public DeviceTest {
 protected:
  /// Leaves a LoRA job on a small Qwen3 in the folder "base".
  void begin_with_base() {
    std::string chats;
    std::string pairs;
    for (int i = 0; i < 40; ++i) {
      chats += fmt::format(R"({{"prompt": "{}", "completion": "{}"}})", i, i * i) + "\n";
      pairs += fmt::format(R"({{"prompt": "{}", "chosen": "yes", "rejected": "{}"}})", i, i) + "\n";
    }
    write_file(folder_ / "chats.jsonl", chats);
    write_file(folder_ / "pairs.jsonl", pairs);
    const std::map<std::string, std::string> common{{"data.kind", "'chat'"},
                                                    {"data.path", "'chats.jsonl'"},
                                                    {"data.valid", "0.2"},
                                                    {"data.context", "128"},
                                                    {"train.batch", "4"},
                                                    {"train.micro_batch", "1"},
                                                    {"train.steps", "4"},
                                                    {"train.exact", "true"},
                                                    {"optimizer.lr", "0.01"},
                                                    {"eval.every", "100000"},
                                                    {"cluster.dead_after", "'5min'"}};
    job_ = {{"model.kind", "'qwen3'"}, {"model.layers", "2"}, {"model.width", "32"}, {"model.heads", "2"}};
    job_.insert(common.begin(), common.end());
    exported(trained(1), "base", {"--dtype", "bf16"});
    std::filesystem::remove(folder_ / "base/troupe_run.txt");  // It stands for a published model.
    job_ = {{"model.from", "'base'"}, {"lora.rank", "2"}};
    job_.insert(common.begin(), common.end());
    if (device_ == "cuda") job_["train.precision"] = "'bf16'";
  }

  /// The dtype and the bytes of each tensor.
  using Tensors = std::map<std::string, std::pair<std::string, std::string>>;

  Tensors tensors_of(const std::string& model) const {
    const std::filesystem::path adapter = folder_ / model / "adapter_model.safetensors";
    const std::string file = read_file(exists(adapter) ? adapter : folder_ / model / "model.safetensors");
    std::uint64_t header = 0;
    std::memcpy(&header, file.data(), sizeof header);
    const auto entries = nlohmann::json::parse(file.substr(sizeof header, header));
    Tensors tensors;
    for (const auto& [name, entry] : entries.items()) {
      if (name == "__metadata__") continue;
      const std::array<std::size_t, 2> range = entry.at("data_offsets");
      tensors[name] = {entry.at("dtype"), file.substr(sizeof header + header + range[0], range[1] - range[0])};
    }
    return tensors;
  }

  /// Of tensors in f32, or in bf16, which is the upper half of that.
  static std::vector<float> values_of(const Tensors& tensors) {
    std::vector<float> values;
    for (const auto& [dtype, bytes] : tensors | std::views::values) {
      const std::size_t width = dtype == "BF16" ? 2 : 4;
      for (std::size_t at = 0; at < bytes.size(); at += width) {
        std::array<char, 4> value{};
        bytes.copy(&value.at(4 - width), width, at);
        values.push_back(std::bit_cast<float>(value));
      }
    }
    return values;
  }

  Tensors exported(const RunFolder& run, const std::string& name, const Words& flags = {}) {
    expect_exit(troupe(Words{"export", run.path, "--to", folder_ / name} + flags), exit_finished);
    return tensors_of(name);
  }

  double loss_of(const std::string& what) {
    Process& process = troupe({"eval", what, "--json", "--device", device_});
    EXPECT_EQ(process.wait(), exit_finished);
    return last_record(process).at("loss");
  }

  static nlohmann::json last_record(Process& process) {
    const std::string output = process.output();
    return nlohmann::json::parse(output.substr(output.rfind("\n{") + 1));
  }
};
TROUPE_ON_EACH_DEVICE(Tuning);

TEST_P(Tuning, AKillChangesNoByteOfQloraWithDropout) {
  begin_with_base();
  job_.insert({{"model.quantize", "'nf4'"}, {"lora.dropout", "0.1"}});
  job_["train.steps"] = "1000000000";
  Process& job = train(run_, 2);
  kill(await_training(job, 2).back(), SIGKILL);
  finish_and_expect_undisturbed(job);
}

// Each change is far below a step of bf16, so rounding to the nearest would leave most weights as they were.
TEST_P(Tuning, AMergedExportInBf16KeepsAllOfASmallAdapterOnAverage) {
  begin_with_base();
  job_["optimizer.lr"] = "5e-6";
  const RunFolder run = trained(1);
  const Tensors narrow = exported(run, "narrow");
  const std::vector<float> before = values_of(tensors_of("base"));
  const std::vector<float> rounded = values_of(narrow);
  const std::vector<float> whole = values_of(exported(run, "wide", {"--dtype", "f32"}));
  float kept = 0;
  float all = 0;
  for (std::size_t i = 0; i < before.size(); ++i) {
    kept += (rounded.at(i) - before[i]) * (whole.at(i) - before[i]);
    all += (whole.at(i) - before[i]) * (whole.at(i) - before[i]);
  }
  EXPECT_NEAR(kept / all, 1, 0.15);
  EXPECT_EQ(exported(run, "again"), narrow);
}

TEST_P(Tuning, AnExportHasTheBasesDtypeAndAllThatWasNotTrained) {
  begin_with_base();
  job_["lora.match"] = "['q_proj']";
  const RunFolder run = trained(1);
  const Tensors base = tensors_of("base");
  const Tensors tuned = exported(run, "tuned");
  ASSERT_EQ(tuned.size(), base.size());
  for (const auto& [name, tensor] : tuned) {
    EXPECT_EQ(tensor.first, "BF16") << name;
    EXPECT_EQ(tensor != base.at(name), name.ends_with("q_proj.weight")) << name;
  }
  for (const auto& file : std::filesystem::directory_iterator(folder_ / "base")) {
    if (file.path().extension() == ".safetensors") continue;
    EXPECT_EQ(read_file(folder_ / "tuned" / file.path().filename()), read_file(file.path())) << file.path();
  }

  EXPECT_EQ(exported(run, "adapter", {"--format", "peft"}).size(), 4);
  for (const char* const key : {"lora.rank", "lora.match"}) job_.erase(key);
  job_["model.from"] = "'adapter'";
  EXPECT_NEAR(loss_of(job_file()), loss_of(run.path), 1e-6);
  expect_exit(troupe({"export", run.path, "--to", folder_ / "x", "--dtype", "q8_0"}), exit_bad_input,
              {"--format gguf"});
}

TEST_P(Tuning, AJobGoesOnWithTheTemplateOfItsAdapterWhereverThatMoves) {
  begin_with_base();
  write_file(
      folder_ / "own.jinja",
      "{% for m in messages %}#{{ m.content }}{{ eos_token }}{% endfor %}{% if add_generation_prompt %}#{% endif %}");
  job_["data.template"] = "'own.jinja'";
  const RunFolder first = trained(1);
  exported(first, "adapter", {"--format", "peft"});
  job_.erase("data.template");
  job_["lora.from"] = "'adapter'";
  EXPECT_NEAR(loss_of(job_file()), loss_of(first.path), 1e-6);

  const RunFolder second = trained(1);
  std::filesystem::rename(folder_ / "adapter", folder_ / "moved");
  job_["lora.from"] = "'moved'";
  job_["train.steps"] = "5";
  expect_exit(train(second, 1), exit_finished);
  exported(second, "adapter", {"--format", "peft"});
  job_["lora.from"] = "'adapter'";
  expect_exit(train(second, 1), exit_bad_input, {"lora.fingerprint"});

  job_.erase("lora.from");
  job_["model.from"] = "'" + second.path.string() + "'";
  expect_exit(troupe({"export", trained(1).path, "--to", folder_ / "x", "--format", "peft"}), exit_bad_input,
              {"is a run"});
}

TEST_P(Tuning, AJobIsPlannedForItsOwnRowsAndScoredOnAnswersOfAnyLength) {
  begin_with_base();
  job_.erase("data.context");
  job_["model.context"] = "4096";
  const auto planned = [&](const Words& flags) {
    Process& plan = troupe(Words{"plan", job_file(), "--json", "--memory", "80GiB"} + flags);
    EXPECT_EQ(plan.wait(), exit_finished);
    return last_record(plan).at("bytes").at("activations").get<double>();
  };
  EXPECT_LE(planned({}), planned({"--set", "data.context=512"}));

  write_file(folder_ / "long.jsonl", fmt::format(R"({{"prompt": "a", "completion": "{:a<400}"}})", ""));
  Process& evaluation = troupe({"eval", job_file(), "--json", "--device", device_, "--data", folder_ / "long.jsonl"});
  ASSERT_EQ(evaluation.wait(), exit_finished);
  EXPECT_EQ(last_record(evaluation).at("samples"), 1);
}

TEST_P(Tuning, DpoOfAWholeModelKeepsItsReferenceToItselfUnderAnyStrategy) {
  begin_with_base();
  job_.erase("lora.rank");
  job_["data.kind"] = "'preferences'";
  job_["data.path"] = "'pairs.jsonl'";
  job_["optimizer.lr"] = "0.001";
  const RunFolder run = trained(1);
  EXPECT_LT(run.events("eval").back().loss, 0.65);
  EXPECT_NEAR(loss_of(run.path), run.events("eval").back().loss, 1e-6);
  EXPECT_EQ(exported(run, "tuned").size(), tensors_of("base").size());
  expect_exit(troupe({"export", run.path, "--to", folder_ / "x", "--format", "peft"}), exit_bad_input, {"no adapters"});

  expect_exit(troupe({"quantize", run.path, "--to", folder_ / "small"}), exit_finished);
  EXPECT_THAT(tensors_of("small"), testing::Each(testing::Key(testing::Not(testing::StartsWith("reference")))));
  expect_exit(troupe({"generate", folder_ / "small", "--prompt", "a", "--tokens", "2"}), exit_finished);
  expect_exit(troupe({"eval", folder_ / "small"}), exit_bad_input, {"no reference"});

  job_["train.strategy"] = "'fully_sharded'";
  EXPECT_TRUE(read_file(trained(3).path / "model.safetensors") == read_file(run.path / "model.safetensors"));
  job_["model.from"] = "'" + run.path.string() + "'";
  EXPECT_NEAR(loss_of(job_file()), std::log(2), device_ == "cuda" ? 0.01 : 1e-6) << "the new job is its own reference";
}

}  // namespace
}  // namespace troupe::test
