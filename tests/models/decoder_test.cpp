// Each family of decoders against transformers'.

#include "tests/models/families.hpp"
#include "tests/models/gradients.hpp"
#include "troupe/jobs/detail/decoder_config.hpp"

namespace troupe::testing {
namespace {

using detail::Json;
using Families = WithFamilies;

TEST_P(Families, GiveTheLogitsOfTransformersFromEitherFormOfTheirConfig) {
  for (const auto& [name, forms] : configs().items()) {
    for (const Json& config : forms) {
      const models::Decoder net = jobs::builtin_language_model(job_from(config, weights(name)));
      net.to(device());
      EXPECT_TRUE(close_to(net(Tensor(inputs(), device())).read(), reference("decoders").at(name + ".logits"), 1e-5))
          << name;
    }
  }
}

TEST_P(Families, GiveTheGradientsOfTransformers) {
  const PlannedWith options({.poison = true});
  for (const auto& [name, forms] : configs().items()) {
    const NamedTensors gradients = loss_and_gradients(task_of(model(name)), 2, "f32", device()).second;
    const NamedTensors expected = with_prefix(reference("decoders"), name + ".gradient.");
    EXPECT_EQ(gradients.size(), expected.size()) << name;
    for (const auto& [key, gradient] : expected)
      EXPECT_TRUE(close_to(gradients.at(key), gradient, 1e-4)) << name << " " << key;
  }
}

TEST_P(Families, DocumentsInOneRowDoNotSeeEachOther) {
  const Tensor tokens(inputs(), device());
  const std::vector<Tensor> documents{slice(slice(tokens, 0, 0, 1), 1, 0, 9), slice(tokens, 0, 1, 2)};
  const TensorOptions integers{device(), DType::i32};
  const Tensor positions = unsqueeze(concat({arange(9, integers), arange(12, integers)}, 0), 0);
  for (const auto& [name, forms] : configs().items()) {
    const models::Decoder net = model(name);
    EXPECT_TRUE(close_to(net.logits(net.states(concat(documents, 1), {.positions = positions})).read(),
                         concat({net(documents[0]), net(documents[1])}, 1).read(), 1e-5))
        << name;
  }
}

TEST_P(Families, GiveTheStatesOfOnlySomePlacesAlike) {
  const Tensor tokens(inputs(), device());
  const Tensor places(std::vector{7, 0, 3, 11}, {2, 2}, device());
  for (const std::string name : {"gpt2", "gemma3"}) {
    const models::Decoder net = model(name);
    const Tensor expected = gather(net.states(tokens), 1, expand(unsqueeze(places, 2), {2, 2, 8}));
    EXPECT_TRUE(close_to(net.states(tokens, {.places = places}).read(), expected.read(), 1e-5)) << name;
  }
}

TEST_P(Families, GiveTheirConfigBackAsItWasOrWithWhatTheJobChanged) {
  for (const auto& [name, forms] : configs().items()) {
    for (Json config : forms) {
      const auto exported = [&](const std::string& keys, const Json& original) {
        const Config job = job_from(config, weights(name), keys);
        const HostTensor logits = jobs::builtin_language_model(job)(Tensor(inputs())).read();
        const Json written = detail::decoder_config(job, original);
        EXPECT_EQ(jobs::builtin_language_model(job_from(written, weights(name)))(Tensor(inputs())).read(), logits)
            << written;
        return written;
      };
      Json same = exported("", config);
      same.erase("architectures");
      EXPECT_EQ(same, config);
      exported("", nullptr);
      if (name != "gpt2") exported("model.rope_theta = 7", config);
      if (name.starts_with("gemma")) exported("model.full_every = 1\nmodel.logit_cap = 0", config);
    }
  }
}

TEST_P(Families, WhatWeWouldComputeOtherwiseIsRefusedByName) {
  const std::vector<std::array<std::string, 3>> cases{
      {"llama2", R"({"model_type": "mixtral"})", R"(model_type is "mixtral", expected one of gpt2, llama, mistral)"},
      {"llama2", R"({"rope_scaling": {"type": "dynamic", "factor": 2}})", "rope_scaling is"},
      {"llama2", R"({"rope_parameters": {"rope_type": "yarn"}})", "yarn"},
      {"llama2", R"({"partial_rotary_factor": 0.5})", "partial_rotary_factor is 0.5"},
      {"qwen2", R"({"use_sliding_window": true})", "use_sliding_window is true"},
      {"qwen3", R"({"layer_types": ["full_attention", "sliding_attention"]})", "layer_types is"},
      {"qwen3", R"({"quantization_config": {"bits": 4}})", "quantization_config is"},
      {"gemma2", R"({"layer_types": ["full_attention", "sliding_attention"]})", "at even intervals"},
      {"gemma3", R"({"use_bidirectional_attention": true})", "use_bidirectional_attention is true"}};
  for (const auto& [name, patch, message] : cases) {
    Json config = configs().at(name).at(0);
    config.update(Json::parse(patch));
    EXPECT_THAT([&] { jobs::builtin_language_model(job_from(config, weights(name))); }, refuses(message));
  }
  EXPECT_THAT([&] { model("phi3", "model.context = 33"); }, refuses("at most 32"));
}

TROUPE_ON_EVERY_DEVICE(Families);

}  // namespace
}  // namespace troupe::testing
