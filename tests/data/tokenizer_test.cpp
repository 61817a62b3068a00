#include "troupe/data/tokenizer.hpp"

#include <utf8proc.h>
#include <zlib.h>

#include <random>

#include "tests/core/fixtures.hpp"
#include "tests/data/tokenizer_cases.hpp"
#include "troupe/core/detail/edition.hpp"
#include "troupe/core/detail/json.hpp"
#include "troupe/data/detail/text/encoder.hpp"
#include "troupe/hub/detail/hub.hpp"

namespace troupe::test {
namespace {

using data::Tokenizer;
using detail::Json;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;
using Tokens = std::vector<std::int32_t>;

const Json& reference() {
  static const Json all = detail::read_json(TROUPE_SOURCE_DIR "/tests/reference/tokenizers.json", 1 << 24);
  return all;
}

std::string every_character() {
  std::string text;
  for (const auto& [first, end] : {std::pair(0, 0xD800), std::pair(0xE000, 0x33500), std::pair(0xE0000, 0xE0200)}) {
    for (int code = first; code < end; ++code) {
      utf8proc_uint8_t bytes[4];
      const auto length = utf8proc_encode_char(code, bytes);
      for (const char before : {'a', '1', '!'}) (text += before).append(reinterpret_cast<char*>(bytes), length);
    }
  }
  return text;
}

void expect_reference_ids(const std::string& name, const Tokenizer& tokenizer) {
  const Json& expected = reference()[name];
  EXPECT_EQ(tokenizer.size(), expected["size"].get<std::int64_t>()) << name;
  for (std::size_t i = 0; const Json& text : reference()["texts"]) {
    EXPECT_EQ(tokenizer.encode(text.get<std::string>()), expected["ids"][i++].get<Tokens>()) << name << ": " << text;
  }
  if (!expected.contains("crc32 of every character")) return;
  const Tokens all = tokenizer.encode(every_character());
  EXPECT_EQ(crc32_z(0, reinterpret_cast<const Bytef*>(all.data()), all.size() * 4),
            expected["crc32 of every character"].get<std::uint32_t>())
      << name << " with the versions of Unicode " << detail::unicode_versions();
}

std::string changed(const std::string& pointer, const std::string& value) {
  Json json = Json::parse(small_tokenizer("like GPT-2").json());
  json[Json::json_pointer(pointer)] = Json::parse(value);
  return json.dump();
}

TEST(Tokenizer, GivesTheIdsOfHuggingFacesLibrary) {
  for (const char* name :
       {"like GPT-2", "like SmolLM2", "added tokens", "unknown bytes", "classes of characters", "classes of digits"}) {
    expect_reference_ids(name, small_tokenizer(name));
  }
}

TEST(Tokenizer, GivesTheIdsOfGpt2AndSmolLm2) {
  auto settings = detail::HubSettings::from_environment();
  settings.offline = true;
  for (const auto& [name, end] :
       {std::pair("openai-community/gpt2", 50256), {"HuggingFaceTB/SmolLM2-135M-Instruct", 2}}) {
    std::filesystem::path folder;
    if (refusal([&] { folder = detail::resolve_hub_model(name, settings); }) != "(accepted)") {
      GTEST_SKIP() << name << " is not in the Hugging Face cache";
    }
    const Tokenizer tokenizer = Tokenizer::load(folder);
    expect_reference_ids(name, tokenizer);
    EXPECT_EQ(tokenizer.end_of_text(), end);
  }
}

TEST(Tokenizer, BytesAreTheirOwnTokens) {
  for (const Tokenizer& bytes : {Tokenizer(), Tokenizer::parse(Tokenizer().json() + "\n", "copy")}) {
    EXPECT_THAT(bytes.encode("a é\xFF"), ElementsAre('a', ' ', 0xC3, 0xA9, 0xFF));
    EXPECT_EQ(bytes.decode(Tokens{'a', 0xFF, 256, -1}), "a\xFF\uFFFD\uFFFD");
    EXPECT_EQ(bytes.size(), 256);
    EXPECT_EQ(bytes.end_of_text(), std::nullopt);
  }
}

TEST(Tokenizer, AnyBytesComeBackAsTheyWere) {
  const Tokenizer tokenizer = small_tokenizer("like GPT-2");
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (int round = 0; round < 3000; ++round) {
    std::string text = reference()["texts"][random() % reference()["texts"].size()];
    for (auto count = random() % 4; count > 0; --count) {
      text.replace(random() % (text.size() + 1), random() % 2, 1, static_cast<char>(random()));
    }
    ASSERT_EQ(tokenizer.decode(tokenizer.encode(text)), text);
  }
}

TEST(Tokenizer, TextCutWhereTheEncoderAllowsGivesTheSameTokens) {
  std::string text;
  for (const Json& sample : reference()["texts"]) text += sample.get<std::string>();
  for (const char* name : {"like GPT-2", "like SmolLM2", "added tokens"}) {
    const Tokenizer tokenizer = small_tokenizer(name);
    detail::Encoder encoder(detail::rules_of(tokenizer));
    Tokens tokens;
    std::string rest;
    int cuts = 0;
    for (const char byte : text + text) {
      rest += byte;
      const std::size_t cut = encoder.last_cut(rest);
      encoder.encode(rest.substr(0, cut), tokens);
      rest.erase(0, cut);
      cuts += cut > 0 ? 1 : 0;
    }
    encoder.encode(rest, tokens);
    EXPECT_EQ(tokens, tokenizer.encode(text + text)) << name;
    EXPECT_GT(cuts, 50);
  }
}

// With quadratic work, this would not end within the limit for a test.
TEST(Tokenizer, HugeRunsOfOneCharacterAreEncoded) {
  const Tokenizer tokenizer = small_tokenizer("like SmolLM2");
  for (const char letter : {'a', ' ', '\n', '1', '<', '\xC3'}) {
    const std::string text = std::string(1'000'000, letter) + "b";
    EXPECT_TRUE(tokenizer.decode(tokenizer.encode(text)) == text) << letter;
  }
}

TEST(Tokenizer, TheEndOfTextIsTheConfiguredOneOrHasAUsualName) {
  const ScratchFolder folder;
  const Tokenizer tokenizer = small_tokenizer("added tokens");
  const auto file = folder.write("tokenizer.json", "\xEF\xBB\xBF" + tokenizer.json());
  EXPECT_EQ(Tokenizer::load(file).end_of_text(), 0);
  folder.write("special_tokens_map.json", R"({"eos_token":{"content":"<left>"}})");
  EXPECT_EQ(Tokenizer::load(file).end_of_text(), tokenizer.encode("<left>")[0]);
  folder.write("tokenizer_config.json", R"({"eos_token":"<right>"})");
  EXPECT_EQ(Tokenizer::load(folder.path()).end_of_text(), tokenizer.encode("<right>")[0]);
  folder.write("tokenizer_config.json", R"({"eos_token":"<new>","added_tokens_decoder":{}})");
  EXPECT_EQ(Tokenizer::load(file).end_of_text(), tokenizer.size());
  EXPECT_THAT(refusal([&] { Tokenizer::parse(tokenizer.json(), "t", "<gone>"); }),
              HasSubstr("has no token \"<gone>\""));
}

TEST(Tokenizer, AFolderGivesTheIdsThatTransformersGivesByDefault) {
  const Json all = detail::read_json(TROUPE_SOURCE_DIR "/tests/reference/tokenizer_folders.json", 1 << 20);
  const std::string text = all["text"];
  const Tokens bare = small_tokenizer("like GPT-2").encode(text);
  for (const auto& [name, expected] : all["cases"].items()) {
    const ScratchFolder folder;
    folder.write("tokenizer.json", changed("/post_processor", expected["post_processor"].dump()));
    for (const auto& [file, content] : expected["files"].items()) folder.write(file, content.dump());
    const Tokenizer loaded = Tokenizer::load(folder.path());
    EXPECT_EQ(loaded.size(), expected["size"].get<std::int64_t>()) << name;
    EXPECT_EQ(loaded.encode(text), expected["ids"].get<Tokens>()) << name;
    EXPECT_EQ(Tokenizer::parse(loaded.json(), "alone").encode(text), loaded.encode(text)) << name;

    detail::use_edition(1);
    EXPECT_EQ(Tokenizer::load(folder.path()).encode(text), bare) << name;
    detail::use_edition(detail::latest_edition);
  }
}

TEST(Tokenizer, OlderFilesSpellMergesAsStringsAndNameNoModel) {
  const Tokenizer tokenizer = small_tokenizer("like GPT-2");
  Json json = Json::parse(tokenizer.json());
  json["model"].erase("type");
  for (Json& merge : json["model"]["merges"]) merge = merge[0].get<std::string>() + " " + merge[1].get<std::string>();
  expect_reference_ids("like GPT-2", Tokenizer::parse(json.dump(), "old"));
}

TEST(Tokenizer, WhatIsUnsupportedOrBrokenIsRefusedByName) {
  const std::array<std::string, 3> cases[] = {
      {"/model/type", R"("WordPiece")", "\"WordPiece\" is not supported"},
      {"/model/byte_fallback", "true", "SentencePiece"},
      {"/model/dropout", "0.1", "dropout"},
      {"/model/end_of_word_suffix", R"("</w>")", "end_of_word_suffix"},
      {"/normalizer", R"({"type":"NFC"})", "normalizer \"NFC\""},
      {"/pre_tokenizer", R"({"type":"Metaspace"})", "\"Metaspace\""},
      {"/pre_tokenizer", R"({"type":"Sequence","pretokenizers":[{"type":"Split"},{"type":"ByteLevel"}]})", "\"Split\""},
      {"/pre_tokenizer", "null", "without the pre-tokenizer"},
      {"/decoder/type", R"("BPEDecoder")", "\"BPEDecoder\""},
      {"/post_processor", R"({"type":"Other"})", "post-processor \"Other\""},
      {"/post_processor", R"({"type":"RobertaProcessing","cls":["<s>",9999]})", "adds the id 9999"},
      {"/post_processor", R"({"type":"TemplateProcessing","single":[]})", "does not hold the text once"},
      {"/added_tokens/0/single_word", "true", "single_word"},
      {"/added_tokens/0/id", "7", "taken or out of order"},
      {"/model/vocab/a", "99999999999", "id of \"a\""},
      {"/model/vocab/a", "0", "of another token"},
      {"/model/merges/0", R"(["x","q"])", R"(merge ["x","q"])"},
      {"/model", "3", "not a tokenizer.json"}};
  for (const auto& [pointer, value, cause] : cases) {
    EXPECT_THAT(refusal([&] { Tokenizer::parse(changed(pointer, value), "t"); }),
                AllOf(StartsWith("t: "), HasSubstr(cause)));
  }
}

TEST(Tokenizer, AnyValueInAnyPlaceIsReadOrRefusedAndNothingElse) {
  const Json whole = Json::parse(small_tokenizer("added tokens").json());
  const Json leaves = whole.flatten();
  const Json values = Json::parse(R"([null, true, -1, 0, 300, 1.5, "", "a", "a b", "Digits", [], [[]], {}, {"a":1}])");
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (const auto& [path, leaf] : leaves.items()) {
    if ((path.starts_with("/model/vocab") || path.starts_with("/model/merges")) && random() % 20 != 0) continue;
    for (Json::json_pointer place(path); !place.empty(); place.pop_back()) {
      Json json = whole;
      json[place] = values[random() % values.size()];
      const auto use = [&] { Tokenizer::parse(json.dump(), "t").encode("a <left> b<right> 12 é\n\n"); };
      EXPECT_THAT(refusal(use), testing::AnyOf("(accepted)", StartsWith("t: "))) << path;
    }
  }
}

}  // namespace

data::Tokenizer small_tokenizer(const std::string& name) { return Tokenizer::parse(reference()[name]["json"], name); }

}  // namespace troupe::test
