#include <unistd.h>

#include <cmath>
#include <fstream>

#include "tests/library/fixtures.hpp"

namespace troupe::testing {
namespace {

namespace fs = std::filesystem;

/// A folder that holds the small GPT-2 of tests/reference as transformers publishes one.
class Published : public ::testing::Test {
 public:
  Published() {
    fs::create_directories(folder_);
    describe("");
    save(state_);
  }
  ~Published() override { fs::remove_all(folder_); }

 protected:
  void describe(const std::string& more) const {
    std::ofstream(folder_ / "config.json")
        << R"({"model_type": "gpt2", "vocab_size": 37, "n_positions": 16, "n_layer": 2, "n_head": 2, "n_embd": 16)"
        << more << "}";
  }

  void save(const NamedTensors& tensors) const { safetensors::save(tensors, folder_ / "model.safetensors"); }

  std::string job(const std::string& more = "") const { return "model.from = '" + folder_.string() + "'\n" + more; }

  NamedTensors loaded(const std::string& more = "") const {
    return jobs::builtin_language_model(Config::parse(job(more))).state();
  }

  auto loading(const std::string& more = "") const {
    return [=, this] { loaded(more); };
  }

  fs::path folder_ = fs::temp_directory_path() / ("troupe-published-" + std::to_string(getpid()));
  NamedTensors state_ = with_prefix(reference("models"), "gpt2.state.");
};

TEST_F(Published, WeightsAreFoundWithoutTheBodysPrefixAndUnderEitherTiedName) {
  EXPECT_EQ(loaded(), state_);
  NamedTensors bare = with_prefix(state_, "transformer.");
  bare["h.0.attn.bias"] = bare["lm_head.weight"] = bare["wte.weight"];
  save(bare);
  EXPECT_EQ(loaded(), state_);
  bare.erase("wte.weight");
  save(bare);
  EXPECT_EQ(loaded(), state_);
  bare["body.wte.weight"] = bare["lm_head.weight"];
  save(bare);
  EXPECT_EQ(loaded("model.rename = 'body.=transformer.'"), state_);
}

TEST_F(Published, WhatWouldSilentlyBeAnotherModelIsRefused) {
  EXPECT_THAT(loading("model.heads = 4"), refuses("model.heads is 4, expected 2"));
  EXPECT_THAT(loading("model.context = 8"), refuses("data.context"));
  EXPECT_THAT([&] { jobs::builtin_task(Config::parse(job("data.kind = 'text'"))); }, refuses("data.tokenizer"));
  NamedTensors tensors = state_;
  tensors["lm_head.weight"] = HostTensor(state_.at("transformer.wte.weight").type());
  save(tensors);
  EXPECT_THAT(loading(), refuses(R"(holds "lm_head.weight")"));
  tensors = state_;
  tensors["transformer.ln_f.bias"] = HostTensor(std::vector<float>(16, NAN), {16});
  save(tensors);
  EXPECT_THAT(loading(), refuses(R"("transformer.ln_f.bias" holds a value that is not finite)"));
}

TEST_F(Published, AMissingMisshapenOrSpareTensorIsNamedAndCanBeAllowedFor) {
  NamedTensors tensors = state_;
  tensors["transformer.norm.bias"] = tensors.extract("transformer.ln_f.bias").mapped();
  save(tensors);
  EXPECT_THAT(loading(), refuses(R"(lacks "transformer.ln_f.bias")"));
  EXPECT_THAT(loading("model.new = '*.ln_f.bias'"), refuses(R"(holds "transformer.norm.bias")"));
  EXPECT_EQ(loaded("model.rename = ['transformer.norm.=transformer.ln_f.']"), state_);
  EXPECT_EQ(loaded("model.new = '*.ln_f.bias'\nmodel.ignore = ['*.norm']").at("transformer.ln_f.bias"),
            HostTensor({DType::f32, {16}}));

  save(state_);
  EXPECT_THAT(loading("model.vocab = 8"), refuses(R"("transformer.wte.weight" has the shape [37, 16])"));
  EXPECT_THAT(loading("model.ignore = 'nothing'"), refuses("matches none"));
  EXPECT_THAT(loading("model.rename = 'nothing.='"), refuses("model.rename"));
  EXPECT_THAT(loading("model.fingerprint = '0123'"), refuses("model.fingerprint"));
}

TEST_F(Published, AModelThatWeWouldComputeOtherwiseIsRefusedByItsSetting) {
  describe(R"(, "activation_function": "relu")");
  EXPECT_THAT(loading(), refuses(R"(config.json: activation_function is "relu")"));
  describe(R"(, "model_type": "t5")");
  EXPECT_THAT(loading(), refuses(R"(model_type is "t5")"));
  describe("");
  EXPECT_THAT(loading("model.kind = 'llama'"), refuses(R"(expected "gpt2")"));
}

TEST_F(Published, AHeadForOtherClassesIsMadeAnewOnTheLoadedBody) {
  fs::remove(folder_ / "config.json");
  const NamedTensors theirs = models::Mlp({.inputs = 784, .hidden = {128}, .outputs = 3}).state();
  save(theirs);
  Trainer trainer(jobs::builtin_task, job("model.kind = 'mlp'\ndata.kind = 'random'\ntrain.batch = 2\nseed = 5"), {});
  const NamedTensors ours = trainer.replica().snapshot().model;
  EXPECT_EQ(ours.at("hidden.0.weight"), theirs.at("hidden.0.weight"));
  EXPECT_EQ(ours.at("head.weight").type().shape, (Shape{10, 128}));
}

class Lora : public Published, public ::testing::WithParamInterface<const char*> {
 protected:
  void SetUp() override { require(Device::parse(GetParam())); }

  Trainer trainer(const std::string& more) const {
    const std::string rest = "model.dropout = 0\ndata.kind = 'random'\ntrain.batch = 4\n";
    return {jobs::builtin_task, job(rest + more), Device::parse(GetParam())};
  }
};

// With SGD at a rate of 1 a step takes off the gradient, and by the chain rule B's is alpha / rank * dW A^T.
TEST_P(Lora, StartsAsTheModelAndTrainsOnlyItsAdaptersAlongTheModelsGradient) {
  const std::string sgd = "optimizer = {kind = 'sgd', lr = 1}\n";
  Trainer full = trainer(sgd);
  Trainer adapted = trainer(sgd + "lora = {rank = 2, alpha = 6}");
  EXPECT_NEAR(adapted.train(Step{1}).loss, full.train(Step{1}).loss, 1e-6);

  const NamedTensors after = adapted.replica().snapshot().model;
  EXPECT_EQ(after.size(), state_.size() + 16) << "two factors for each of four matrices in two blocks";
  for (const auto& [name, values] : state_) EXPECT_EQ(after.at(name), values) << name;
  const std::string layer = "transformer.h.1.mlp.c_fc.";
  const Tensor step =
      Tensor(full.replica().snapshot().model.at(layer + "weight")) - Tensor(state_.at(layer + "weight"));
  const Tensor expected = 3 * transpose(matmul(Tensor(after.at(layer + "lora_A.weight")), step), 0, 1);
  EXPECT_TRUE(close_to(after.at(layer + "lora_B.weight"), expected.read(), 1e-4));
}

TEST_P(Lora, MergesIntoAPlainModelThatScoresTheSame) {
  const std::string keys = "optimizer.lr = 0.05\nlora = {rank = 2, match = '*.c_attn', train = '*.ln_f'}";
  Trainer adapted = trainer(keys);
  const double before = adapted.evaluate().at("loss");
  for (const int step : {1, 2, 3}) adapted.train(Step{step});
  const double after = adapted.evaluate().at("loss");
  ASSERT_LT(after, before - 0.01);

  const auto model = jobs::builtin_language_model(Config::parse(job(keys)));
  model.load_state(adapted.replica().snapshot().model);
  nn::merge_lora(model);
  for (const auto& [name, values] : model.state()) {
    EXPECT_EQ(values != state_.at(name), name.ends_with("c_attn.weight") || name.starts_with("transformer.ln_f"));
  }
  save(model.state());
  EXPECT_NEAR(trainer("").evaluate().at("loss"), after, 1e-5);
}

TROUPE_ON_EVERY_DEVICE(Lora);

TEST(Adapters, OfOneLayerAreMergedThroughItsModel) {
  const nn::Module model;
  const nn::Linear layer(model, "layer", 3, 3, {.init = nn::Init::constant(0)});
  nn::add_lora(layer, {.match = {"weight"}, .rank = 2, .alpha = 2});
  for (const char* const name : {"layer.lora_A.weight", "layer.lora_B.weight"}) {
    const nn::Parameter factor = model.parameters().at(name);
    factor.set(ones(factor.shape()));
  }
  nn::merge_lora(model);
  EXPECT_EQ(model.parameters().size(), 2);
  EXPECT_THAT(layer.weight.value().to_vector(), ::testing::Each(2));
}

}  // namespace
}  // namespace troupe::testing
