// What `model.from` brings, and what an export gives back. tests/system/starting_test.cpp has whole runs.

#include <fmt/format.h>

#include "tests/core/fixtures.hpp"
#include "tests/core/variables.hpp"
#include "tests/hub/mock_server.hpp"
#include "tests/library/first_edition.hpp"
#include "tests/library/fixtures.hpp"
#include "troupe/core/detail/json.hpp"
#include "troupe/jobs/detail/published_files.hpp"
#include "troupe/jobs/detail/starting_point.hpp"

namespace troupe::testing {
namespace {

using detail::Json;

class StartingFrom : public ::testing::Test {
 protected:
  StartingFrom() { variables_.set("XDG_CACHE_HOME", (folder_.path() / "cache").string()); }

  Config job(const std::string& keys) const { return Config::parse(keys, folder_.path() / "job.toml"); }

  NamedTensors state(const std::string& keys) const { return jobs::builtin_language_model(job(keys)).state(); }

  void save(const std::string& folder, const NamedTensors& tensors) const {
    std::filesystem::create_directories(folder_.path() / folder);
    safetensors::save(tensors, folder_.path() / folder / "model.safetensors");
  }

  void write_run(const std::string& keys) const {
    folder_.write("run/run.json", "{}");
    folder_.write("run/job.toml", keys);
  }

  /// A tokenizer of bytes, and then "<s>", "</s>" and "<pad>" as 256 to 258.
  static std::string tokenizer_with_specials() {
    Json json = Json::parse(data::Tokenizer().json());
    for (const char* const token : {"<s>", "</s>", "<pad>"}) {
      json["added_tokens"].push_back({{"id", 256 + json["added_tokens"].size()}, {"content", token}});
    }
    return json.dump(1);
  }

  /// What `troupe export` would write beside the weights.
  detail::PublishedFiles exported(const std::string& keys) const {
    folder_.write("text.txt", std::string(100, 'a'));
    const Config config = job("data.kind = 'text'\ndata.path = 'text.txt'\ntrain.batch = 1\n" + keys);
    const auto workload = jobs::builtin_task(config).workload(config);
    const data::Preparation& preparation = *workload->data()->preparation;
    return detail::files_to_publish(config, preparation.signature(), *preparation.tokenizer(),
                                    detail::parse_published(workload->outline().published, "published.json"));
  }

  void write_chat_model() const {
    save("chat", state(sizes_ + "model.kind = 'llama'\nmodel.vocab = 259\nmodel.hidden = 8"));
    for (const auto& [name, text] : chat_) folder_.write("chat/" + name, text);
  }

  test::Variables variables_;
  test::ScratchFolder folder_;
  const std::string sizes_ = "model.layers = 1\nmodel.heads = 2\nmodel.width = 8\nmodel.context = 32\n";
  detail::PublishedFiles chat_{
      {"config.json", R"({"model_type": "llama", "architectures": ["LlamaForCausalLM"], "vocab_size": 259,
          "max_position_embeddings": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 2,
          "hidden_size": 8, "intermediate_size": 8, "tie_word_embeddings": true, "rope_theta": 500, "use_cache": false,
          "attention_dropout": 0.0, "bos_token_id": 256, "eos_token_id": [257, 10], "pad_token_id": 258,
          "torch_dtype": "bfloat16"})"},
      {"generation_config.json", R"({"temperature": 0.6})"},
      {"tokenizer.json", tokenizer_with_specials()},
      {"tokenizer_config.json", R"({"bos_token": "<s>", "eos_token": "</s>", "pad_token": {"content": "<pad>"}})"},
      {"chat_template.jinja", "{{ messages }}\n"}};
};

TEST_F(StartingFrom, ARunWithAdaptersIsItsModelWithThemMerged) {
  for (const std::string kind : {"gpt2", "llama"}) {
    const std::string keys = sizes_ + "lora = {rank = 2, alpha = 6}\nmodel.kind = '" + kind + "'";
    const auto tuned = jobs::builtin_language_model(job(keys));
    for (const auto& [name, parameter] : tuned.parameters()) {
      if (name.ends_with("lora_B.weight")) parameter.set(randn(parameter.shape()));
    }
    write_run(keys);
    save("run", tuned.state());
    save("bare", tuned.state());
    nn::merge_lora(tuned);

    const NamedTensors loaded = state("model.from = 'run'");
    EXPECT_EQ(loaded.size(), tuned.state().size());
    for (const auto& [name, values] : tuned.state()) EXPECT_TRUE(close_to(loaded.at(name), values, 1e-5)) << name;
    EXPECT_THAT([&] { state(keys + "\nmodel.from = 'bare'"); }, refuses("holds LoRA adapters"));
  }
}

TEST_F(StartingFrom, AnUnfinishedRunIsItsNewestCheckpointIfThatIsIntact) {
  const std::string keys = sizes_ + "model.kind = 'gpt2'";
  write_run(keys);
  EXPECT_THAT([&] { state("model.from = 'run'"); }, refuses("no checkpoint yet"));
  const auto model = jobs::builtin_language_model(job(keys));
  for (const std::string folder : {"run", "run/checkpoints/step-9", "run/checkpoints/step-10"}) {
    model.reset(folder.size());
    save(folder, model.state());
    if (folder != "run") folder_.write(folder + "/manifest.json", "{}");
  }
  std::filesystem::create_directories(folder_.path() / "run/checkpoints/step-99");
  EXPECT_EQ(state("model.from = 'run'"), model.state());
  EXPECT_THAT([&] { state("model.from = 'run'\nmodel.heads = 4"); }, refuses("model.heads is 4, expected 2"));

  const std::string manifest = R"({"files": {"model.safetensors": {"sha256": "00"}}})";
  folder_.write("run/checkpoints/step-10/manifest.json", manifest);
  EXPECT_THAT([&] { state("model.from = 'run'"); }, refuses("step-10/model.safetensors is damaged"));
  std::filesystem::rename(folder_.path() / "run/checkpoints/step-10", folder_.path() / "alone");
  EXPECT_THAT([&] { state(keys + "\nmodel.from = 'alone'"); }, refuses("a checkpoint without its run"));
}

TEST_F(StartingFrom, ModelsThatDifferInOneWeightHaveOtherFingerprintsButNotInTheFirstEdition) {
  const std::string keys = sizes_ + "model.kind = 'gpt2'\nmodel.vocab = 40000\n";
  NamedTensors tensors = state(keys);
  save("one", tensors);
  tensors.at("transformer.wte.weight").bytes().back() ^= std::byte{1};  // The last byte of the file.
  save("other", tensors);
  const auto fingerprint = [&](const std::string& name) {
    const Config config = job(keys + "model.from = '" + name + "'");
    jobs::builtin_language_model(config);
    return config.get<std::string>("model.fingerprint");
  };
  EXPECT_NE(fingerprint("one"), fingerprint("other"));
  const InFirstEdition edition;
  EXPECT_EQ(fingerprint("one"), fingerprint("other"));
}

TEST_F(StartingFrom, AChatModelIsExportedWithAllThatWasNotTrained) {
  write_chat_model();
  EXPECT_EQ(exported("model.from = 'chat'\nmodel.context = 16"), chat_);

  Json expected = Json::parse(chat_.at("config.json"));
  expected["rope_theta"] = 900;
  EXPECT_EQ(Json::parse(exported("model.from = 'chat/model.safetensors'\nmodel.rope_theta = 900").at("config.json")),
            expected);
}

TEST_F(StartingFrom, TheTokenizerThatAJobNamesIsExportedWithItsOwnSpecialTokens) {
  write_chat_model();
  const auto fresh = exported(sizes_ + "model.kind = 'gpt2'\ndata.tokenizer = 'chat'");
  const Json config = Json::parse(fresh.at("config.json"));
  EXPECT_EQ(config["bos_token_id"], 256);
  EXPECT_EQ(config["eos_token_id"], 257);
  EXPECT_EQ(config["pad_token_id"], 258);
  EXPECT_EQ(fresh.at("chat_template.jinja"), chat_.at("chat_template.jinja"));

  Json other = Json::parse(data::Tokenizer().json());
  std::swap(other["model"]["vocab"]["a"], other["model"]["vocab"]["b"]);
  folder_.write("other.json", other.dump());
  const auto swapped = exported("model.from = 'chat'\ndata.tokenizer = 'other.json'");
  EXPECT_EQ(swapped.at("tokenizer.json"), other.dump());
  EXPECT_FALSE(swapped.contains("generation_config.json") || swapped.contains("chat_template.jinja"));
}

TEST_F(StartingFrom, ATokenThatIsAddedBeyondTheModelsVocabularyIsText) {
  write_chat_model();
  Json tokenizer = Json::parse(tokenizer_with_specials());
  const int rows = Json::parse(chat_.at("config.json")).at("vocab_size");
  for (int id = 259; id <= rows; ++id)
    tokenizer["added_tokens"].push_back({{"id", id}, {"content", fmt::format("<{}>", id)}});
  folder_.write("chat/tokenizer.json", tokenizer.dump());
  const detail::StartingPoint start(job("model.from = 'chat'\ndata.kind = 'text'"));
  EXPECT_EQ(start.tokenizer().value().size(), rows);
  EXPECT_EQ(start.tokenizer().value().encode(fmt::format("<{}></s>", rows)).size(), 6);
}

TEST_F(StartingFrom, AModelOnTheHubIsRefusedBeforeItsWeightsAreAskedFor) {
  const test::MockServer hub([&](const std::string& request) {
    const std::string start = request.substr(0, request.find(" HTTP"));
    const auto file = chat_.find(start.substr(start.rfind('/') + 1));
    if (file == chat_.end()) return std::string("HTTP/1.1 404 -\r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
    return fmt::format(
        "HTTP/1.1 200 -\r\nConnection: close\r\nX-Repo-Commit: {}\r\nETag: {}\r\nContent-Length: {}\r\n\r\n{}",
        std::string(40, 'c'), file->first, file->second.size(), file->second);
  });
  variables_.set("HF_ENDPOINT", hub.url());
  variables_.set("HF_HUB_CACHE", (folder_.path() / "hub").string());
  variables_.set("HF_HUB_OFFLINE", "0");
  variables_.set("no_proxy", "*");
  const auto starting = [&](const std::string& name) {
    return [this, name] { jobs::builtin_task(job("data.kind = 'text'\nmodel.from = 'o/" + name + "'")); };
  };
  chat_["tokenizer.json"] = R"({"model": {"type": "WordLevel"}})";
  EXPECT_THAT(starting("tokenizer"), refuses("WordLevel"));
  chat_["config.json"].insert(1, R"("mlp_bias": true, )");
  EXPECT_THAT(starting("biases"), refuses("mlp_bias is true, expected false"));
  EXPECT_EQ(hub.count("safetensors"), 0);
}

}  // namespace
}  // namespace troupe::testing
