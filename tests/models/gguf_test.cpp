// The layout and the values are worked out here from the format's description. ./dev round-trip has llama.cpp run
// such files.

#include "troupe/jobs/detail/gguf/gguf.hpp"

#include <numeric>

#include "tests/core/fixtures.hpp"
#include "troupe/core/detail/file.hpp"
#include "troupe/jobs/detail/gguf/tensors.hpp"
#include "troupe/jobs/detail/gguf/vocabulary.hpp"

namespace troupe::test {
namespace {

namespace gguf = detail::gguf;
using namespace std::string_literals;
using detail::Json;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Gguf : public ::testing::Test {
 protected:
  /// Its values count from 0.
  void add(const std::string& name, const Shape& shape) {
    std::vector<float> values(element_count(shape));
    std::iota(values.begin(), values.end(), 0);
    saved[name] = {.entry = {.shape = shape}, .read = [=] { return HostTensor(values, shape); }};
  }

  gguf::TensorSource converted(const std::string& name, gguf::Type type = gguf::Type::f16) const {
    for (const gguf::TensorSource& tensor : converted_tensors(gguf::architecture_of(config), saved, type)) {
      if (tensor.name == name) return tensor;
    }
    throw std::out_of_range(name);
  }

  std::vector<float> values(const std::string& name) const {
    std::vector<float> all;
    converted(name).copy([&](std::span<const float> row) { all.insert(all.end(), row.begin(), row.end()); });
    return all;
  }

  std::string written(const gguf::Metadata& keys, gguf::Type type, const std::vector<float>& row) const {
    const gguf::TensorSource tensor{"t", {1, std::ssize(row)}, type, [&](const gguf::RowSink& sink) { sink(row); }};
    gguf::write_file(file, keys, std::span(&tensor, 1));
    return detail::read_file(file, 1000);
  }

  template <class T>
  T key(const std::string& name) const {
    return std::get<T>(gguf::tokenizer_keys(files, 10).at("tokenizer." + name));
  }

  void SetUp() override { add("model.embed_tokens.weight", {10, 32}); }

  ScratchFolder folder;
  std::filesystem::path file = folder.path() / "model.gguf";
  detail::SavedTensors saved;
  Json config{{"model_type", "llama"},
              {"hidden_size", 32},
              {"num_attention_heads", 2},
              {"num_key_value_heads", 2},
              {"num_hidden_layers", 1},
              {"intermediate_size", 48},
              {"head_dim", 4}};
  detail::PublishedFiles files{
      {"tokenizer.json", R"({"added_tokens":[{"id":1,"content":"<s>","special":true}],
         "pre_tokenizer":{"type":"Metaspace","replacement":"▁","prepend_scheme":"first"},
         "post_processor":{"type":"TemplateProcessing","single":[{"SpecialToken":{"id":"<s>"}},{"Sequence":{}}],
                           "special_tokens":{"<s>":{"ids":[1]}}},
         "model":{"type":"BPE","byte_fallback":true,"unk_token":"<unk>","merges":[["a","a"],["▁","a"]],
                  "vocab":{"<unk>":0,"<s>":1,"<0x0A>":2,"▁a":3,"aa":4,"a":5,"▁":6}}})"},
      {"tokenizer_config.json", R"({"eos_token":"<end>","added_tokens_decoder":{"7":{"content":"<tool>"}}})"}};
};

TEST_F(Gguf, AFileHasItsKeysItsListOfTensorsAndAlignedData) {
  const std::string counts = "GGUF\3\0\0\0\1\0\0\0\0\0\0\0\2\0\0\0\0\0\0\0"s;
  const std::string number = "\1\0\0\0\0\0\0\0a\4\0\0\0\7\0\0\0"s;
  const std::string list = "\1\0\0\0\0\0\0\0b\11\0\0\0\10\0\0\0\1\0\0\0\0\0\0\0\2\0\0\0\0\0\0\0xy"s;
  const std::string tensor = "\1\0\0\0\0\0\0\0t\2\0\0\0\2\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0\0\0\0\0"s;
  std::string expected = counts + number + list + tensor;
  expected.resize(128);
  expected += "\0\x3C\0\xC0"s;  // 1 and -2.
  expected.resize(160);
  EXPECT_EQ(written({{"a", 7U}, {"b", std::vector{"xy"s}}}, gguf::Type::f16, {1, -2}), expected);
}

TEST_F(Gguf, EachBlockOfQ8HasItsOwnScale) {
  std::vector<float> row(96);
  std::ranges::copy(std::array{-254.0F, 5.0F, -2.9F}, row.begin());
  row[33] = 63.5;
  std::string expected(128, 0);
  expected.replace(0, 5, "\0\x40\x81\3\xFF"s);  // The scale 2, and the codes -127, 3 and -1.
  expected.replace(34, 4, "\0\x38\0\x7F"s);     // The scale 0.5, and the codes 0 and 127.
  EXPECT_EQ(written({}, gguf::Type::q8_0, row).substr(96), expected);
}

TEST_F(Gguf, AValueThatDoesNotFitIsRefusedAndTheOldFileStays) {
  const std::string old = written({}, gguf::Type::bf16, {1e6});
  EXPECT_THAT(refusal([&] { written({}, gguf::Type::f16, {1e6}); }), HasSubstr("t holds 1000000, which is beyond"));
  EXPECT_THAT(refusal([&] { written({}, gguf::Type::f32, {NAN}); }), HasSubstr("holds nan"));
  EXPECT_EQ(detail::read_file(file, 1000), old);
}

TEST_F(Gguf, OnlyLlamasQueriesAndKeysHaveTheirHalvesInterleaved) {
  add("model.layers.0.self_attn.k_proj.weight", {8, 1});
  EXPECT_THAT(values("blk.0.attn_k.weight"), ElementsAre(0, 2, 1, 3, 4, 6, 5, 7));
  config["model_type"] = "qwen2";
  EXPECT_THAT(values("blk.0.attn_k.weight"), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
}

TEST_F(Gguf, Gpt2sMatricesAreTransposedAndItsMasksLeftOut) {
  config = {{"model_type", "gpt2"}};
  saved.clear();
  for (const char* const name : {"wte.weight", "h.0.attn.bias", "transformer.h.0.mlp.c_fc.weight"}) add(name, {2, 3});
  EXPECT_THAT(values("token_embd.weight"), ElementsAre(0, 1, 2, 3, 4, 5));
  EXPECT_THAT(values("blk.0.ffn_up.weight"), ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_THAT(converted("blk.0.ffn_up.weight").shape, ElementsAre(3, 2));
}

TEST_F(Gguf, GemmasNormsGetTheirOneAndItsQueriesTheScaleOfAttention) {
  config.update({{"model_type", "gemma3_text"}, {"query_pre_attn_scalar", 16}});
  add("model.layers.0.post_attention_layernorm.weight", {2});
  add("model.layers.0.self_attn.q_norm.weight", {2});
  EXPECT_THAT(values("blk.0.post_attention_norm.weight"), ElementsAre(1, 2));
  EXPECT_THAT(values("blk.0.attn_q_norm.weight"), ElementsAre(0.5, 1));  // 1 / sqrt(16), where llama.cpp has sqrt(4).
}

TEST_F(Gguf, OnlyMatricesWithRowsOfWholeBlocksAreQuantized) {
  add("model.layers.0.mlp.down_proj.weight", {32, 48});
  add("model.norm.weight", {32});
  EXPECT_EQ(converted("token_embd.weight", gguf::Type::q8_0).type, gguf::Type::q8_0);
  EXPECT_EQ(converted("blk.0.ffn_down.weight", gguf::Type::q8_0).type, gguf::Type::f16);
  EXPECT_EQ(converted("output_norm.weight", gguf::Type::q8_0).type, gguf::Type::f32);
}

TEST_F(Gguf, Llama3sScalingBecomesAFactorForEachPair) {
  // Within 100 positions the first pair turns 16 times, and the second 0.16 times.
  config["rope_scaling"] = Json::parse(R"({"rope_type":"llama3","factor":8,"low_freq_factor":1,"high_freq_factor":4,
                                           "original_max_position_embeddings":100})");
  EXPECT_THAT(values("rope_freqs.weight"), ElementsAre(1, 8));
}

TEST_F(Gguf, PiecesAreScoredByTheirMergesAndFilledUpToTheModelsRows) {
  EXPECT_THAT(key<std::vector<std::string>>("ggml.tokens"),
              ElementsAre("<unk>", "<s>", "<0x0A>", "▁a", "aa", "a", "▁", "<tool>", "<end>", "[PAD9]"));
  EXPECT_THAT(key<std::vector<std::int32_t>>("ggml.token_type"), ElementsAre(2, 3, 6, 1, 1, 1, 1, 4, 3, 5));
  EXPECT_THAT(key<std::vector<float>>("ggml.scores"), ElementsAre(-2, -2, -2, -1, 0, -2, -2, -2, -2, -2));
  EXPECT_EQ(key<std::uint32_t>("ggml.bos_token_id"), 1);
  EXPECT_TRUE(key<bool>("ggml.add_bos_token"));
  EXPECT_TRUE(key<bool>("ggml.add_space_prefix"));
}

TEST_F(Gguf, TheTemplateAndTheStopTokensComeAlong) {
  files["chat_template.jinja"] = "{{ messages }}";
  files["generation_config.json"] = R"({"eos_token_id":[8,7]})";
  EXPECT_EQ(key<std::string>("chat_template"), "{{ messages }}");
  EXPECT_EQ(key<std::uint32_t>("ggml.eos_token_id"), 8);
  EXPECT_EQ(key<std::uint32_t>("ggml.eot_token_id"), 7);
  EXPECT_FALSE(key<bool>("ggml.add_space_prefix"));
}

TEST_F(Gguf, WhatLlamaCppCannotRunIsRefusedByName) {
  const auto fault = [&](const std::string& dtype = "f16") {
    files["config.json"] = config.dump();
    return refusal([&] { detail::write_gguf(file, files, saved, dtype); });
  };
  EXPECT_EQ(fault(), "(accepted)");
  EXPECT_THAT(fault("q4_0"), HasSubstr("no dtype \"q4_0\""));
  files["tokenizer.json"] = R"({"pre_tokenizer":{"type":"ByteLevel","add_prefix_space":true},
                                "model":{"vocab":{"a":0},"merges":[]}})";
  EXPECT_THAT(fault(), HasSubstr("tokenizer.json: the pre-tokenizer"));
  files["tokenizer.json"] = R"({"model":{"vocab":[["a",0]],"unk_id":0}})";
  EXPECT_THAT(fault(), HasSubstr("the model \"Unigram\" has no place"));
  files["tokenizer.json"] = R"({"model":{"vocab":{"a":0},"unk_token":"a","continuing_subword_prefix":"##",
                                         "max_input_chars_per_word":100}})";
  EXPECT_THAT(fault(), HasSubstr("the model \"WordPiece\" has no place"));
  files["tokenizer.json"] = R"({"normalizer":{"type":"Lowercase"},
                                "model":{"vocab":{"a":0},"merges":[],"byte_fallback":true}})";
  EXPECT_THAT(fault(), HasSubstr("tokenizer.json: the normalizer"));
  files["tokenizer.json"] = data::Tokenizer().json();
  EXPECT_THAT(fault(), HasSubstr("has 258 tokens, and the model only 10"));
  add("score.weight", {2, 32});
  EXPECT_THAT(fault(), HasSubstr("\"score.weight\" has no place"));
  config.update({{"model_type", "gemma2"}, {"tie_word_embeddings", false}});
  EXPECT_THAT(fault(), HasSubstr("\"tie_word_embeddings\" is false"));
  config["model_type"] = "bert";
  EXPECT_THAT(fault(), HasSubstr("\"model_type\" is \"bert\""));
}

}  // namespace
}  // namespace troupe::test
