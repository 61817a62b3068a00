// `troupe plan`, on jobs far larger than this machine, whose data and weights are not there.

#include <nlohmann/json.hpp>

#include "tests/system/harness/fixture.hpp"

namespace troupe::test {
namespace {

class Planning : public JobTest {
 protected:
  static constexpr double gibibyte = 1 << 30;

  /// Llama 3 with AdamW in bf16. Returns how many parameters it has.
  double use_llama(int layers, int width, int heads, int hidden) {
    job_ = {{"model.kind", "'llama'"},
            {"model.from", "'/nowhere/llama'"},
            {"model.vocab", "128256"},
            {"model.context", "4096"},
            {"model.layers", std::to_string(layers)},
            {"model.width", std::to_string(width)},
            {"model.heads", std::to_string(heads)},
            {"model.kv_heads", "8"},
            {"model.hidden", std::to_string(hidden)},
            {"model.tie_embeddings", "false"},
            {"data.kind", "'text'"},
            {"data.path", "'nowhere.txt'"},
            {"data.tokenizer", "'nowhere.json'"},
            {"train.batch", "64"},
            {"train.precision", "'bf16'"},
            {"optimizer.kind", "'adamw'"}};
    // A block has q and o, k and v for 8 heads of 128, three matrices of the MLP, and two norms.
    const double block = width * ((2.0 * width) + (2 * 8 * 128) + (3 * hidden) + 2);
    return (layers * block) + (2.0 * 128256 * width) + width;
  }

  void use_small_llama() { use_llama(2, 1024, 8, 1024); }

  nlohmann::json plan(const Words& flags, int code = exit_finished) {
    Process& command = troupe(Words{"plan", job_file(), "--json"} + flags);
    expect_exit(command, code);
    const std::string output = command.output();
    return nlohmann::json::parse(output.substr(0, output.find('\n')));
  }

  /// AdamW has two moments in f32, and each is there twice. Shards are whole, so a worker may have a little more.
  static void expect_two_copies(const nlohmann::json& answer, double parameters, int workers) {
    EXPECT_EQ(answer["fits"], true);
    EXPECT_EQ(answer["strategy"], "fully_sharded");
    EXPECT_EQ(answer["copies"], 2);
    const nlohmann::json& bytes = answer["bytes"];
    const double moments = 2 * 8 * parameters / workers;
    EXPECT_GE(bytes["optimizer"].get<double>(), moments);
    EXPECT_GE(bytes["total"].get<double>(), 2 * moments);  // With the master weights and their gradients.
    EXPECT_LE(bytes["total"].get<double>(), 80 * gibibyte);
    double sum = 0;
    for (const char* const kind : {"parameters", "gradients", "optimizer", "activations", "data", "runtime"}) {
      sum += bytes.at(kind).get<double>();
    }
    EXPECT_EQ(bytes["total"].get<double>(), sum);
    EXPECT_NEAR(answer["checkpoint_bytes"].get<double>() / parameters, 12, 0.01);
  }
};

TEST_F(Planning, Llama3With8BillionParametersFitsEightCardsWithTwoCopies) {
  const double parameters = use_llama(32, 4096, 32, 14336);
  ASSERT_EQ(parameters, 8'030'261'248);
  job_["train.micro_batch"] = "1";
  // Under `sharded`, 6 bytes a parameter and a quarter of 12 more are 67 GiB, which leaves too little for activations.
  expect_two_copies(plan({"--workers", "8", "--memory", "80GiB"}), parameters, 8);
}

TEST_F(Planning, Llama3With8BillionParametersFitsOneH200WithItsStateInBf16) {
  const double parameters = use_llama(32, 4096, 32, 14336);
  job_["optimizer.precision"] = "'bf16'";
  const nlohmann::json answer = plan({"--workers", "1", "--memory", "139GiB"});
  EXPECT_EQ(answer["extra_computation"], 0);
  for (const auto& [kind, bytes] : {std::pair("parameters", 2), {"gradients", 4}, {"optimizer", 4}}) {
    EXPECT_NEAR(answer["bytes"][kind].get<double>() / parameters, bytes, 0.01) << kind;
  }
  EXPECT_NEAR(answer["checkpoint_bytes"].get<double>() / parameters, 6, 0.01);
}

TEST_F(Planning, Llama3With70BillionParametersFits64Cards) {
  const double parameters = use_llama(80, 8192, 64, 28672);
  ASSERT_EQ(parameters, 70'553'706'496);
  expect_two_copies(plan({"--workers", "64", "--memory", "80GiB"}), parameters, 64);
}

TEST_F(Planning, Llama3With3BillionParametersFitsOneCardWithAsLittleRecomputationAsItCan) {
  use_llama(28, 3072, 24, 8192);
  job_["model.tie_embeddings"] = "true";
  job_["model.context"] = "2048";
  EXPECT_EQ(plan({"--memory", "79GiB"})["recompute"], false) << "a smaller micro-batch comes first";
  for (const auto& [micro_batch, most_extra] : {std::pair("5", 0.02), {"8", 0.12}}) {
    job_["train.micro_batch"] = micro_batch;
    const nlohmann::json answer = plan({"--memory", "79GiB"});
    EXPECT_EQ(answer["recompute"], true);
    EXPECT_THAT(answer["extra_computation"].get<double>(), testing::AllOf(testing::Gt(0), testing::Lt(most_extra)));
    // A card of 79 GiB has a reserve of 4, of which the total counts 0.6.
    EXPECT_NEAR(answer["bytes"]["total"].get<double>() / gibibyte, 75.3, 0.35);
  }
}

TEST_F(Planning, AJobThatDoesNotFitGetsItsFiguresAndTheWorkersThatItNeeds) {
  const double parameters = use_llama(32, 4096, 32, 14336);
  const nlohmann::json answer = plan({"--memory", "80GiB"}, exit_bad_input);
  EXPECT_EQ(answer["fits"], false);
  EXPECT_GE(answer["bytes"]["total"].get<double>(), 16 * parameters);
  EXPECT_THAT(answer["reason"].get<std::string>(), testing::HasSubstr("workers with as much memory each"));
}

TEST_F(Planning, AConfigJsonGivesTheSizesWithoutWeights) {
  use_small_llama();
  const nlohmann::json by_keys = plan({"--memory", "80GiB"});
  std::erase_if(job_, [](const auto& entry) { return entry.first.starts_with("model."); });
  job_.erase("data.tokenizer");
  job_["model.from"] = "'published'";
  std::filesystem::create_directory(folder_ / "published");
  write_file(folder_ / "published/config.json",
             R"({"model_type": "llama", "vocab_size": 128256, "max_position_embeddings": 4096, "num_hidden_layers": 2,
                 "num_attention_heads": 8, "hidden_size": 1024, "intermediate_size": 1024})");
  EXPECT_EQ(plan({"--memory", "80GiB"}), by_keys);

  job_["model.from"] = "'/nowhere/llama'";
  expect_exit(troupe({"plan", job_file(), "--memory", "80GiB"}), exit_bad_input, {"model.from", "sizes"});
}

TEST_F(Planning, FrozenWeightsCountInTheDtypeThatTheyArePublishedOrComputedIn) {
  use_small_llama();
  job_["model.from"] = "'published'";
  job_["lora.rank"] = "1";
  std::filesystem::create_directory(folder_ / "published");
  const auto parameter_bytes = [&](const std::string& dtype) {
    const nlohmann::json config{{"model_type", "llama"},    {"torch_dtype", dtype},     {"vocab_size", 128256},
                                {"num_hidden_layers", 2},   {"num_attention_heads", 8}, {"hidden_size", 1024},
                                {"intermediate_size", 1024}};
    write_file(folder_ / "published/config.json", config.dump());
    return plan({"--memory", "80GiB"})["bytes"]["parameters"].get<double>();
  };
  const double parameters = (2.0 * 128256 * 1024) + (2 * 7 * 1024 * 1024);
  EXPECT_NEAR(parameter_bytes("bfloat16") / parameters, 2, 0.01);
  EXPECT_NEAR(parameter_bytes("float32") / parameters, 2, 0.01);
  job_["train.precision"] = "'f32'";
  EXPECT_NEAR(parameter_bytes("bfloat16") / parameters, 2, 0.01);
  EXPECT_NEAR(parameter_bytes("float32") / parameters, 4, 0.01);
}

TEST_F(Planning, AMisspeltSizeIsNotPassedOver) {
  use_small_llama();
  expect_exit(troupe({"plan", job_file(), "--memory", "80GiB", "--set", "model.kv_head=4"}), exit_bad_input,
              {"did you mean model.kv_heads"});
}

TEST_F(Planning, MemoryNeedsAUnit) {
  const auto with = [&](const std::string& size) -> Process& { return troupe({"plan", job_file(), "--memory", size}); };
  for (const char* const size : {"24GiB", "24 GiB", "24G", "24Gi", "24576mib"}) {
    expect_exit(with(size), exit_finished, {"yes, on 1 GPU worker with 24.0 GiB", "allreduce"});
  }
  expect_exit(with("80GB"), exit_finished, {"74.5 GiB"});  // 80e9 / 2^30
  for (const char* const size : {"80", "GiB", "0G", "80 bananas", "nanG", "1e30G"}) {
    expect_exit(with(size), exit_bad_input, {"--memory", "such as 80GiB"});
  }
}

TEST_F(Planning, WithoutMemoryItPlansForThisMachine) {
  const nlohmann::json answer = plan({"--device", "cpu", "--workers", "2"});
  EXPECT_EQ(answer["strategy"], "allreduce");
  EXPECT_EQ(answer["micro_batch"], 4);
}

}  // namespace
}  // namespace troupe::test
