// Jobs that start from what other jobs have left.

#include <fmt/format.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "tests/system/harness/fixture.hpp"

namespace troupe::test {
namespace {

/// A safetensors file.
struct TensorFile {
  explicit TensorFile(const std::filesystem::path& file) : data(read_file(file)) {
    std::uint64_t length = 0;
    std::memcpy(&length, data.data(), sizeof length);
    tensors = nlohmann::json::parse(data.substr(sizeof length, length));
    tensors.erase("__metadata__");
    data.erase(0, sizeof length + length);
  }

  /// Cuts each f32 down to a bf16.
  void save_halved(const std::filesystem::path& file) const {
    nlohmann::json halved = tensors;
    for (auto& tensor : halved) {
      tensor["dtype"] = "BF16";
      for (auto& offset : tensor["data_offsets"]) offset = offset.get<std::size_t>() / 2;
    }
    std::string bytes = halved.dump();
    const std::uint64_t length = bytes.size();
    for (std::size_t i = 2; i < data.size(); i += 4) bytes += data.substr(i, 2);
    write_file(file, std::string(reinterpret_cast<const char*>(&length), sizeof length) + bytes);
  }

  std::string data;
  nlohmann::json tensors;
};

class Starting : public JobTest {
 protected:
  void command(const Words& arguments) { expect_exit(troupe(arguments), exit_finished); }

  double loss_of(const Words& arguments) {
    Process& eval = troupe(Words{"eval", "--json", "--device", "cpu", "--threads", "1"} + arguments);
    expect_exit(eval, exit_finished);
    const std::string output = eval.output();
    return nlohmann::json::parse(output.substr(output.find(R"({")")))["loss"];
  }

  /// That of the job before its first step.
  double loss_from(const std::filesystem::path& model, const Words& flags = {}) {
    return loss_of(Words{job_file(), "--set", "model.from=" + model.string()} + flags);
  }

  void write_table(const std::string& name, int lowest) const {
    std::string table = "x,label\n";
    for (int row = 0; row < 100; ++row) {
      const int x = lowest + (row * 37 % 100);
      table += fmt::format("{}.5,{}\n", x, x > 50 ? "high" : "low");
    }
    write_file(folder_ / name, table);
  }
};

TEST_F(Starting, EveryFormOfARunBringsItsSizesAndItsPreparation) {
  write_table("old.csv", 0);
  write_table("new.csv", 40);
  job_ = {{"data.kind", "'csv'"}, {"data.path", "'old.csv'"}, {"data.label", "'label'"}, {"train.batch", "20"}};
  const auto bare = job_;
  job_.insert({{"model.kind", "'mlp'"}, {"model.hidden", "[7]"}, {"train.steps", "20"}, {"optimizer.lr", "0.05"}});
  const std::filesystem::path run = trained(1).path;
  command({"export", run, "--to", folder_ / "export"});
  command({"quantize", run, "--scheme", "int8", "--to", folder_ / "small"});
  command({"export", folder_ / "small", "--to", folder_ / "widened"});
  const Words on_new{"--data", folder_ / "new.csv"};
  const double loss = loss_of(Words{run} + on_new);

  job_ = bare;
  job_["data.path"] = "'new.csv'";
  const std::filesystem::path checkpoint = run / "checkpoints/step-20";
  for (const auto& model : {run, run / "model.safetensors", checkpoint, checkpoint / "model.safetensors",
                            folder_ / "export", folder_ / "export/model.safetensors"}) {
    EXPECT_NEAR(loss_from(model, on_new), loss, 1e-5) << model;
  }
  EXPECT_EQ(loss_from(folder_ / "small", on_new), loss_from(folder_ / "widened", on_new));

  std::string bytes = read_file(run / "model.safetensors");
  bytes[bytes.size() - 4] ^= 1;
  write_file(run / "model.safetensors", bytes);
  expect_exit(troupe({"eval", job_file(), "--set", "model.from=" + run.string()}), exit_bad_input, {"is damaged"});
}

TEST_F(Starting, NoFormOfARunIsScoredOnWhatItHasLearntFromAFileThatIsGone) {
  prefix_ = {"env", "XDG_CACHE_HOME=" + (folder_ / "cache").string()};
  write_table("old.csv", 0);
  write_table("overlapping.csv", 40);
  write_table("other.csv", 100);
  job_ = {{"data.kind", "'csv'"}, {"data.path", "'old.csv'"}, {"data.label", "'label'"}, {"train.batch", "20"}};
  job_.insert({{"model.kind", "'mlp'"}, {"train.steps", "4"}});
  const std::filesystem::path run = trained(1).path;
  command({"export", run, "--to", folder_ / "export"});
  command({"quantize", run, "--scheme", "int8", "--to", folder_ / "small"});
  command({"export", folder_ / "small", "--to", folder_ / "widened"});
  std::filesystem::rename(folder_ / "export", folder_ / "moved");
  remove(folder_ / "old.csv");

  job_["data.valid"] = "0.2";
  for (const auto& model : {run, folder_ / "moved", folder_ / "small", folder_ / "widened"}) {
    job_["data.path"] = "'overlapping.csv'";
    expect_exit(troupe({"eval", job_file(), "--set", "model.from=" + model.string()}), exit_bad_input,
                {run.string() + " was trained on some"});
    job_["data.path"] = "'other.csv'";
    EXPECT_GT(loss_from(model), 0);
  }
  for (const auto& file : std::filesystem::directory_iterator(folder_ / "moved")) {
    EXPECT_THAT(read_file(file), testing::Not(testing::HasSubstr(folder_.filename().string()))) << file;
  }
}

TEST_F(Starting, ARunsModelInShardsIsReadAndVerified) {
  write_table("rows.csv", 0);
  job_ = {{"data.kind", "'csv'"}, {"data.path", "'rows.csv'"}, {"data.label", "'label'"}, {"train.batch", "20"}};
  job_["data.valid"] = "0.2";
  job_.insert({{"model.kind", "'mlp'"}, {"train.steps", "4"}});
  run_ = trained(1);
  remove_all(run_.path / "checkpoints");
  const std::string shard = "model-00001-of-00001.safetensors";
  std::filesystem::rename(run_.path / "model.safetensors", run_.path / shard);
  const TensorFile model(run_.path / shard);
  nlohmann::json index;
  for (const auto& tensor : model.tensors.items()) index["weight_map"][tensor.key()] = shard;
  write_file(run_.path / "model.safetensors.index.json", index.dump());
  expect_exit(start({"/bin/sh", "-c", R"(cd "$0" && sha256sum model*safetensors* >model.sha256)", run_.path}), 0);

  const double loss = run_.events("eval").back().loss;
  EXPECT_NEAR(loss_of(Words{run_.path}), loss, 1e-5);
  EXPECT_NEAR(loss_from(run_.path), loss, 1e-5);
  std::string bytes = read_file(run_.path / shard);
  bytes[bytes.size() - 4] ^= 1;
  write_file(run_.path / shard, bytes);
  expect_exit(troupe({"eval", run_.path}), exit_bad_input, {shard + " is damaged"});
  expect_exit(troupe({"eval", job_file(), "--set", "model.from=" + run_.path.string()}), exit_bad_input,
              {"is damaged"});
}

TEST_F(Starting, FrozenWeightsAreKeptOnceInTheirOwnDtypeAndCompleteEachCheckpoint) {
  write_table("rows.csv", 0);
  job_ = {{"data.kind", "'csv'"}, {"data.path", "'rows.csv'"}, {"data.label", "'label'"}, {"train.batch", "20"}};
  job_["data.valid"] = "0.2";
  const auto bare = job_;
  job_.insert({{"model.kind", "'mlp'"}, {"model.hidden", "[8]"}, {"train.steps", "4"}, {"optimizer.lr", "0.05"}});
  command({"export", trained(1).path, "--to", folder_ / "base"});
  const TensorFile base(folder_ / "base/model.safetensors");
  base.save_halved(folder_ / "base/model.safetensors");

  job_.insert({{"model.from", "'base'"}, {"lora.rank", "2"}, {"lora.match", "['*']"}, {"checkpoint.best", "'loss'"}});
  run_ = trained(1);
  const auto tuning = job_;
  const std::filesystem::path checkpoint = run_.path / "checkpoints/step-4";
  const TensorFile model(run_.path / "model.safetensors");
  const TensorFile adapters(checkpoint / "model.safetensors");
  for (const auto& tensor : base.tensors.items()) {
    EXPECT_EQ(model.tensors.at(tensor.key()).at("dtype").get<std::string>(), "BF16");
    EXPECT_FALSE(adapters.tensors.contains(tensor.key()));
  }
  EXPECT_FALSE(exists(run_.path / "frozen.safetensors"));

  const double loss = run_.events("eval").back().loss;
  EXPECT_NEAR(loss_of(Words{run_.path}), loss, 1e-5);
  EXPECT_NEAR(loss_of(Words{run_.path, "--best"}), loss, 1e-5);
  command({"export", run_.path, "--best", "--to", folder_ / "export"});
  job_ = bare;
  for (const auto& from : {run_.path, checkpoint, folder_ / "export"}) EXPECT_NEAR(loss_from(from), loss, 1e-5) << from;

  std::filesystem::copy(checkpoint, folder_ / "alone");
  for (const char* const name : {"job.toml", "preparation.json"}) copy(run_.path / name, folder_ / "alone");
  expect_exit(troupe({"eval", job_file(), "--set", "model.from=" + (folder_ / "alone").string()}), exit_bad_input,
              {"without its run's frozen weights"});

  const std::string intact = read_file(run_.path / "model.safetensors");
  std::string bytes = intact;
  bytes[bytes.size() - 2] ^= 1;  // BF16 comes last.
  write_file(run_.path / "model.safetensors", bytes);
  expect_exit(troupe({"eval", run_.path, "--device", "cpu"}), exit_bad_input, {"frozen weights", "fails its checksum"});
  job_ = tuning;
  expect_exit(train(run_, 1), exit_finished, {"restored it"});
  EXPECT_TRUE(read_file(run_.path / "model.safetensors") == intact);
}

TEST_F(Starting, AChatModelKeepsItsTokenizerTuningAndFilesFromRunToRun) {
  write_file(folder_ / "text.txt", "to be, or not to be, that is the question: whether it is nobler in the mind");
  write_file(folder_ / "valid.txt", "to suffer, or not to suffer");
  job_ = {{"data.kind", "'text'"}, {"data.path", "'text.txt'"}, {"data.valid", "'valid.txt'"},
          {"train.batch", "4"},    {"train.steps", "3"},        {"optimizer.lr", "0.05"}};
  const auto bare = job_;
  job_.insert({{"model.kind", "'llama'"}, {"model.width", "16"}, {"model.layers", "1"}, {"model.context", "8"}});
  const std::filesystem::path chat = folder_ / "chat";
  command({"export", trained(1).path, "--to", chat});
  auto tokenizer = nlohmann::json::parse(read_file(chat / "tokenizer.json"));
  std::swap(tokenizer["model"]["vocab"]["t"], tokenizer["model"]["vocab"]["x"]);  // So that it is not that of bytes.
  const std::map<std::string, std::string> files{{"tokenizer.json", tokenizer.dump()},
                                                 {"chat_template.jinja", "{{ messages }}"},
                                                 {"generation_config.json", R"({"top_k": 3})"}};
  for (const auto& [name, text] : files) write_file(chat / name, text);

  job_ = bare;
  job_.insert({{"model.from", "'chat'"}, {"lora.rank", "2"}, {"lora.alpha", "8"}});
  const RunFolder adapted = trained(1);
  std::filesystem::remove_all(chat);
  job_ = bare;
  EXPECT_NEAR(loss_from(adapted.path), adapted.events("eval").back().loss, 1e-5);

  job_["model.from"] = "'" + adapted.path.string() + "'";
  command({"quantize", trained(1).path, "--to", folder_ / "small"});
  command({"export", folder_ / "small", "--to", folder_ / "export"});
  for (const auto& [name, text] : files) EXPECT_EQ(read_file(folder_ / "export" / name), text);
}

}  // namespace
}  // namespace troupe::test
