// The thin path of LoRA, frozen matrices that are kept narrow or packed, PEFT's adapters, and DPO's reference.

#include "tests/models/families.hpp"
#include "tests/models/gradients.hpp"
#include "troupe/jobs/detail/dpo.hpp"
#include "troupe/jobs/detail/peft.hpp"
#include "troupe/nn/detail/variable.hpp"
#include "troupe/ops/detail/matmul.hpp"
#include "troupe/ops/detail/packed_weight.hpp"

namespace troupe::testing {
namespace {

using detail::Json;

class Adapting : public WithFamilies {
 protected:
  static void draw_adapters(const nn::Module& net) {
    manual_seed(3);
    for (const auto& [name, parameter] : net.parameters()) {
      if (name.find("lora_") != std::string::npos) parameter.set(0.3 * randn(parameter.shape()));
    }
  }

  static NamedTensors transformed(NamedTensors tensors,
                                  const std::function<Tensor(const std::string&, const Tensor&)>& change) {
    for (auto& [name, values] : tensors) values = change(name, Tensor(values)).read();
    return tensors;
  }

  /// Of the adapters that `draw_adapters` gives, on Llama 3 with these weights.
  std::pair<double, NamedTensors> step_from(const NamedTensors& tensors, const std::string& keys,
                                            const std::string& precision = "f32") {
    const models::Decoder net =
        jobs::builtin_language_model(job_from(configs().at("llama3").at(0), tensors, "lora.rank = 2\n" + keys));
    draw_adapters(net);
    return loss_and_gradients(task_of(net), 2, precision, device());
  }

  static void expect_same(const std::pair<double, NamedTensors>& actual,
                          const std::pair<double, NamedTensors>& expected, double tolerance = 1e-5) {
    EXPECT_NEAR(actual.first, expected.first, tolerance);
    EXPECT_EQ(actual.second.size(), expected.second.size());
    for (const auto& [name, gradient] : expected.second)
      EXPECT_TRUE(close_to(actual.second.at(name), gradient, tolerance)) << name;
  }

  static Tensor rounded(const Tensor& values, Packing packing) {
    return detail::unpack(detail::pack(values, packing), packing, values.type());
  }
};

// For W' = W + s B A, the gradients of A and B are s B' G and s G A', where G is that of W'.
TEST_P(Adapting, TheThinPathHasTheGradientsOfTheMergedMatrix) {
  const PlannedWith options({.poison = true});
  for (const auto& [name, match] : std::map<std::string, std::string>{{"gpt2", "'all-linear'"},
                                                                      {"qwen2", "['q_proj', 'v_proj', 'down_proj']"},
                                                                      {"phi3", "['*_proj', 'lm_head']"}}) {
    const models::Decoder net = model(name, "lora = {rank = 2, alpha = 3, match = " + match + "}");
    draw_adapters(net);
    const NamedTensors state = net.state();
    const auto [loss, gradients] = loss_and_gradients(task_of(net), 2, "f32", device());
    nn::merge_lora(net);
    for (const auto& [key, parameter] : net.parameters()) parameter.freeze(false);
    const auto [merged_loss, merged] = loss_and_gradients(task_of(net), 2, "f32", device());
    EXPECT_NEAR(loss, merged_loss, 1e-5) << name;
    std::size_t checked = 0;
    for (const auto& [key, values] : merged) {
      const std::string a = detail::adapter_name(key, 'A');
      const std::string b = detail::adapter_name(key, 'B');
      if (!state.contains(a)) continue;
      const Tensor g = 1.5 * (name == "gpt2" ? transpose(Tensor(values), 0, 1) : Tensor(values));
      EXPECT_TRUE(close_to(gradients.at(a), matmul(transpose(Tensor(state.at(b)), 0, 1), g).read(), 1e-4)) << a;
      EXPECT_TRUE(close_to(gradients.at(b), linear(g, Tensor(state.at(a))).read(), 1e-4)) << b;
      checked += 2;
    }
    EXPECT_EQ(checked, gradients.size()) << name;
    EXPECT_GE(checked, 12) << name;
  }
}

// Added to a matrix in bf16, a product this small would vanish in its rounding.
TEST_P(Adapting, ASmallAdapterCountsInBf16) {
  Device narrow = device();
  narrow.default_float = DType::bf16;
  const nn::Module root;
  const nn::Linear layer(root, "layer", 2, 1, {.bias = false});
  root.to(narrow);
  layer.weight.set(Tensor(std::vector{1.F, 1.F}, {1, 2}));
  nn::add_lora(root, {.match = {"layer"}, .rank = 1, .alpha = 1});
  root.parameters().at("layer.lora_A.weight").set(Tensor(std::vector{1.F, 0.F}, {1, 2}));
  root.parameters().at("layer.lora_B.weight").set(Tensor(std::vector{0x1p-12F}, {1, 1}));
  EXPECT_EQ(cast(layer(cast(Tensor(std::vector{1.F, -1.F}, {1, 2}, narrow), DType::bf16)), DType::f32).item(),
            0x1p-12F);
}

TEST_P(Adapting, DropoutActsOnlyOnTheAdaptersAndOnlyInTraining) {
  const auto losses = [&](const std::string& dropout, bool drawn) {
    const models::Decoder net = model("llama3", "lora = {rank = 2, dropout = " + dropout + "}");
    if (drawn) draw_adapters(net);
    Trainer trainer([&](const Config&) { return task_of(net); }, "train.batch = 2", device());
    return std::pair(trainer.evaluate().at("loss"), trainer.measure(Step{1}).loss);
  };
  EXPECT_NEAR(losses("0.5", false).second, losses("0", false).second, 1e-6);
  EXPECT_NEAR(losses("0.5", true).first, losses("0", true).first, 1e-6);
  EXPECT_GT(std::abs(losses("0.5", true).second - losses("0", true).second), 1e-3);
}

TEST_P(Adapting, ABaseInBf16GivesWhatItsValuesGiveInF32) {
  const PlannedWith options({.poison = true});
  const NamedTensors narrow =
      transformed(weights("llama3"), [](const auto& /*name*/, const Tensor& x) { return cast(x, DType::bf16); });
  const NamedTensors wide =
      transformed(narrow, [](const auto& /*name*/, const Tensor& x) { return cast(x, DType::f32); });
  expect_same(step_from(narrow, ""), step_from(wide, ""));
  {
    const PlannedWith in_chunks({.poison = true, .most_logits = 256});
    expect_same(step_from(narrow, ""), step_from(wide, ""));
  }

  const auto logits = [&](const NamedTensors& tensors, std::size_t rows) {
    models::Generator generator(jobs::builtin_language_model(job_from(configs().at("llama3").at(0), tensors)), device(),
                                {3, 8});
    const std::span<const float> all = generator.next_logits(std::vector<models::Tokens>(rows, {4, 5, 6}));
    return HostTensor(std::vector(all.begin(), all.end()), {std::ssize(all)});
  };
  EXPECT_TRUE(close_to(logits(narrow, 3), logits(wide, 3), 1e-5));
}

TEST_P(Adapting, APackedBaseGivesWhatItsRoundedValuesGive) {
  const PlannedWith options({.poison = true});
  for (const auto& [name, packing] : {std::pair{"nf4", Packing::nf4}, {"int8", Packing::int8}, {"fp8", Packing::fp8}}) {
    const NamedTensors coarse = transformed(weights("llama3"), [&](const std::string& key, const Tensor& x) {
      return key.starts_with("model.layers") && detail::can_pack(x.shape()) ? rounded(x, packing) : x;
    });
    ASSERT_NE(coarse, weights("llama3"));
    const std::string keys = std::string("model.quantize = '") + name + "'\n";
    expect_same(step_from(weights("llama3"), keys), step_from(coarse, ""));
    expect_same(step_from(weights("llama3"), keys + "train.gradient_checkpointing = true"), step_from(coarse, ""));
    expect_same(step_from(weights("llama3"), keys, "bf16"), step_from(coarse, "", "bf16"));
  }
  EXPECT_THAT([&] { model("llama3", "model.quantize = 'nf4'"); }, refuses("set lora.rank too"));
}

TEST_P(Adapting, PackingRoundsToTheNearestLevelOfEachBlock) {
  manual_seed(5);
  const Tensor x =
      detach(randn({6, 64}, {device()}) * Tensor(std::vector{1.F, 1e-3F, 50.F, 1.F, 1.F, 0.F}, {6, 1}, device()));
  const Tensor some = slice(x, 0, 0, 5);
  for (const auto& [packing, type] : {std::pair{Packing::int8, CodeType::int8}, {Packing::fp8, CodeType::e4m3}}) {
    EXPECT_TRUE(close_to(rounded(some, packing).read(),
                         dequantize(quantize(some, type, Scaling::per_block({64}))).read(), 1e-6));
  }
  // bitsandbytes' levels.
  const Tensor levels(
      std::vector{-1.F, -0.6961928F, -0.5250731F, -0.3949175F, -0.2844414F, -0.1847734F, -0.0910500F, 0.F, 0.0795803F,
                  0.1609302F, 0.2461123F, 0.3379152F, 0.4407098F, 0.5626170F, 0.7229568F, 1.F},
      {16}, device());
  const Tensor scales = unsqueeze(amax(abs(x), {1}), 1);
  const Tensor nearest = argmin(abs(unsqueeze(x / clamp_min(scales, 1e-30), 2) - levels), 2);
  EXPECT_TRUE(close_to(rounded(x, Packing::nf4).read(),
                       (reshape(index_select(levels, 0, flatten(nearest)), x.shape()) * scales).read(), 1e-6));
}

TEST_P(Adapting, AFrozenEmbeddingThatIsOnlyReadInBf16IsKeptSo) {
  const Config config = Config::parse(R"(
    model = {kind = "llama", layers = 1, width = 64, context = 4, vocab = 65536}
    lora.rank = 1
    data.kind = "random"
    train = {batch = 1, micro_batch = 1, strategy = "allreduce", precision = "bf16"})");
  const MemoryPlan needs = jobs::builtin_task(config).workload(config)->memory(Job::read(config), 1).value().base;
  EXPECT_NEAR(needs.parameters / (65536.0 * 64), 2, 0.1);
}

TEST_P(Adapting, FrozenMatricesTakeTheMemoryOfTheirFormAlsoWithinAStep) {
  const auto needs = [](const std::string& keys) {
    const Config config = Config::parse("model = {kind = 'llama', layers = 16, width = 512, context = 4" + keys +
                                        "}\nlora.rank = 1\ndata.kind = 'random'\n"
                                        "train = {batch = 1, micro_batch = 1, strategy = 'allreduce'}");
    return jobs::builtin_task(config).workload(config)->memory(Job::read(config), 1).value().base;
  };
  constexpr double weights = 16 * 512 * ((4 * 512) + (3 * 1408));
  EXPECT_NEAR(needs("").parameters / weights, 4, 0.03);
  EXPECT_NEAR(needs(", quantize = 'int8'").parameters / weights, 1 + (4.0 / 64), 0.03);
  EXPECT_NEAR(needs(", quantize = 'nf4'").parameters / weights, 0.5 + (4.0 / 64), 0.03);
  EXPECT_LT(needs(", quantize = 'nf4'").activations, 4 * weights / 16);
}

TEST_P(Adapting, AnAdapterInPeftsFormStartsAJobAsItWas) {
  const Config job = job_from(
      configs().at("qwen2").at(0), weights("qwen2"),
      "lora = {rank = 2, alpha = 5, dropout = 0.25, match = ['q_proj', '1.mlp.up_proj'], train = 'model.norm'}");
  const models::Decoder tuned = jobs::builtin_language_model(job);
  draw_adapters(tuned);
  tuned.parameters().at("model.norm.weight").set(randn({8}));
  const detail::PeftAdapter adapter = detail::peft_adapter_of(job, tuned);
  NamedTensors tensors;
  for (const std::string& name : adapter.tensors) tensors["base_model.model." + name] = tuned.state().at(name);
  folder_.write("adapter/adapter_config.json", adapter.config);
  safetensors::save(tensors, folder_.path() / "adapter/adapter_model.safetensors");

  const auto started = [&] {
    return jobs::builtin_language_model(Config::parse("model.from = 'adapter'", folder_.path() / "job.toml"));
  };
  EXPECT_EQ(started().state(), tuned.state());
  tuned.train(false);
  const models::Decoder again = started();
  again.train(false);
  EXPECT_EQ(again(Tensor(inputs())).read(), tuned(Tensor(inputs())).read());

  tensors["base_model.model.model.layers.0.self_attn.q_proj.base_layer.weight"] =
      weights("qwen2").at("model.layers.0.self_attn.q_proj.weight");
  safetensors::save(tensors, folder_.path() / "adapter/adapter_model.safetensors");
  EXPECT_TRUE(detail::ModuleAccess::variables(started()).at("model.layers.0.self_attn.q_proj.weight")->frozen);
  tensors["base_model.model.model.embed_tokens.lora_embedding_A"] = tensors.begin()->second;
  safetensors::save(tensors, folder_.path() / "adapter/adapter_model.safetensors");
  EXPECT_THAT(started, refuses("no adapter of an embedding"));

  Json other = Json::parse(adapter.config);
  other["use_dora"] = true;
  folder_.write("adapter/adapter_config.json", other.dump());
  EXPECT_THAT(started, refuses("use_dora is true"));
}

TEST_P(Adapting, PeftsHabitsAreTakenOrAnsweredWithWhatToWrite) {
  EXPECT_FALSE(detail::ModuleAccess::variables(model("llama3", "lora = {rank = 1, train = 'embed_tokens'}"))
                   .at("model.embed_tokens.weight")
                   ->frozen);
  for (const auto& [keys, message] :
       std::map<std::string, std::string>{{"r = 2", "but lora.rank"},
                                          {"rank = 2, target_modules = ['q_proj']", "but lora.match"},
                                          {"alpha = 2", "switches LoRA on"},
                                          {"rank = 2, match = 'q_porj'", "q_proj, up_proj"},
                                          {"rank = 2, match = 'lm_head'", "head is its embedding"}}) {
    EXPECT_THAT([&] { model("llama3", "lora = {" + keys + "}"); }, refuses(message));
  }
}

TEST_P(Adapting, DpoComparesWithTheModelAsItBegan) {
  // One row: prompt and chosen answer, prompt and rejected answer, padding.
  const HostTensor row(std::vector{3, 4, 5, 6, 3, 4, 7, 0, /**/ 0, 1, 2, 3, 0, 1, 2, 0, /**/ 0, 0, 0, 0, 1, 1, 1, 0},
                       {1, 3, 8});
  const auto pairs = rows_of(row, {std::vector{-1, 5, 6, -1, -1, 7, -1, -1}, {1, 8}}, {0});
  const auto preference = [&](const models::Decoder& net) {
    const auto loss = [&](const std::vector<int>& tokens, const std::vector<int>& next) {
      return sum(cross_entropy(net(Tensor(tokens, {1, std::ssize(tokens)}, device())),
                               Tensor(next, {1, std::ssize(next)}, device())))
          .item();
    };
    return loss({3, 4}, {-1, 7}) - loss({3, 4, 5}, {-1, 5, 6});
  };
  for (const std::string keys : {"", "lora.rank = 2", "lora = {rank = 2, train = 'model.norm'}"}) {
    const models::Decoder net = model("qwen3", "data.kind = 'preferences'\ndata.tokenizer = 'bytes'\n" + keys);
    const double before = preference(net);
    Trainer trainer([&](const Config& config) { return detail::dpo_task(config, net, {pairs, pairs}, 3); },
                    "dpo.beta = 0.5\ntrain.batch = 1\noptimizer.lr = 0.003", device());
    EXPECT_NEAR(trainer.evaluate().at("margin"), 0, 1e-6) << keys;
    EXPECT_NEAR(trainer.train(Step{1}).loss, std::log(2), 1e-6) << keys;
    for (const int step : {2, 3}) trainer.train(Step{step});
    const auto scores = trainer.evaluate();
    net.load_state(trainer.replica().snapshot().model);
    const double margin = 0.5 * (preference(net) - before);
    EXPECT_GT(margin, 0.01) << keys;
    EXPECT_NEAR(scores.at("margin"), margin, 1e-5) << keys;
    EXPECT_NEAR(scores.at("loss"), std::log1p(std::exp(-margin)), 1e-5) << keys;
    EXPECT_EQ(scores.at("accuracy"), 1) << keys;
  }
}

// The margin is a difference of two sums over an answer, so it shows any rounding that only one of them has.
TEST_P(Adapting, DpoBeginsWithoutAMarginInAnyPrecision) {
  const HostTensor row(std::vector{3, 4, 5, 6, 3, 4, 7, 0, /**/ 0, 1, 2, 3, 0, 1, 2, 0, /**/ 0, 0, 0, 0, 1, 1, 1, 0},
                       {1, 3, 8});
  const auto pairs = rows_of(row, {std::vector{-1, 5, 6, -1, -1, 7, -1, -1}, {1, 8}}, {0});
  for (const std::string keys : {"", "lora.rank = 8"}) {
    for (const std::string precision : {"bf16", "fp8"}) {
      const models::Decoder net = jobs::builtin_language_model(Config::parse(
          "model = {kind = 'llama', layers = 2, width = 128}\ndata = {kind = 'preferences', tokenizer = 'bytes'}\n" +
          keys));
      Trainer trainer(
          [&](const Config& config) { return detail::dpo_task(config, net, {pairs, pairs}, 3); },
          "dpo.beta = 1\ntrain = {batch = 1, exact = true, micro_batch = 1, precision = '" + precision + "'}",
          device());
      EXPECT_NEAR(trainer.evaluate().at("margin"), 0, 1e-6) << keys << " in " << precision;
      EXPECT_NEAR(trainer.train(Step{1}).loss, std::log(2), 1e-6) << keys << " in " << precision;
    }
  }
}

TROUPE_ON_EVERY_DEVICE(Adapting);

TEST(MixedProducts, MultiplyAMatrixInBf16AsItsValuesWhateverTheSizes) {
  const PlannedWith options({.poison = true});
  manual_seed(7);
  for (const auto& [rows, in, out] :
       {std::array{1, 48, 16}, {7, 16, 80}, {9, 32, 16}, {13, 528, 336}, {101, 272, 720}}) {
    const Tensor x = detach(randn({rows, in}));
    const Tensor weight = detach(cast(randn({out, in}), DType::bf16));
    const Tensor bias = detach(randn({out}));
    const Tensor other = detach(randn({rows, out}));
    const auto results = [&](const Tensor& matrix) {
      const Tensor y = other + detail::matrix_product(x, transpose(matrix, 0, 1), bias);
      return std::vector{y.read(), gradients(sum(y * other), {x})[0].read()};
    };
    const auto expected = results(cast(weight, DType::f32));
    const auto actual = results(weight);
    for (const int i : {0, 1}) EXPECT_TRUE(close_to(actual[i], expected[i], 1e-5)) << rows << " " << i;
  }
}

}  // namespace
}  // namespace troupe::testing
