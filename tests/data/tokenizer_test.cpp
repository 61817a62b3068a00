#include "troupe/data/tokenizer.hpp"

#include <utf8proc.h>
#include <zlib.h>

#include <random>

#include "tests/core/fixtures.hpp"
#include "tests/data/tokenizer_cases.hpp"
#include "troupe/core/detail/edition.hpp"
#include "troupe/core/detail/json.hpp"
#include "troupe/data/detail/tokenizer/characters.hpp"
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
      << name << " with the versions of Unicode " << detail::tokenizing::unicode_versions();
}

std::string changed(const std::string& pointer, const std::string& value) {
  Json json = Json::parse(small_tokenizer("like GPT-2").json());
  json[Json::json_pointer(pointer)] = Json::parse(value);
  return json.dump();
}

std::string split_at(const std::string& regex) {
  return Json{{"type", "Split"}, {"behavior", "Isolated"}, {"pattern", {{"Regex", regex}}}}.dump();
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
      {"/model/type", R"("WordLevel")", "\"WordLevel\" is not supported"},
      {"/model/dropout", "0.1", "dropout"},
      {"/model/end_of_word_suffix", R"("</w>")", "end_of_word_suffix"},
      {"/normalizer", R"({"type":"Sequence","normalizers":[{"type":"Nmt"}]})", "normalizer \"Nmt\""},
      {"/normalizer", R"({"type":"Replace","content":""})", "\"Replace\" has no pattern"},
      {"/normalizer", R"({"type":"Prepend","prepend":"more than sixteen bytes"})", "up to 16 bytes"},
      {"/pre_tokenizer", R"({"type":"Whitespace"})", "pre-tokenizer \"Whitespace\""},
      {"/pre_tokenizer", R"({"type":"Metaspace","replacement":"ab"})", "not one character"},
      {"/pre_tokenizer", R"({"type":"Metaspace","replacement":"_","prepend_scheme":"last"})", "\"last\""},
      {"/pre_tokenizer", R"({"type":"Sequence","pretokenizers":[{"type":"ByteLevel"},{"type":"Digits"}]})",
       "\"Digits\" after ByteLevel"},
      {"/pre_tokenizer", R"({"type":"Split","behavior":"Other"})", "behavior \"Other\""},
      {"/pre_tokenizer", split_at("[a"), "pattern \"[a\" is broken"},
      {"/pre_tokenizer", split_at("a*"), "matches an empty text"},
      {"/pre_tokenizer", split_at("a\\h"), R"("\\h" in the pattern)"},
      {"/pre_tokenizer", split_at("[a[b]]"), R"("[" in the pattern)"},
      {"/pre_tokenizer", split_at("a{1,3}+"), R"("{1,3}+" in the pattern)"},
      {"/pre_tokenizer", split_at("(?m:a.)"), R"("(?m" in the pattern)"},
      {"/decoder/type", R"("BPEDecoder")", "\"BPEDecoder\""},
      {"/decoder", R"({"type":"Sequence","decoders":[{"type":"Fuse"},{"type":"Replace"}]})", "\"Replace\" after Fuse"},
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

TEST(Tokenizer, StepsThatWouldFillTheMemoryOrNeverEndAreStopped) {
  const Json step{{"type", "Replace"}, {"pattern", {{"String", "a"}}}, {"content", std::string(16, 'a')}};
  const Json steps{{"type", "Sequence"}, {"normalizers", std::vector(16, step)}};
  EXPECT_THAT(refusal([&] { Tokenizer::parse(changed("/normalizer", steps.dump()), "t").encode("a"); }),
              HasSubstr("64 times as long"));
  const Tokenizer slow = Tokenizer::parse(changed("/pre_tokenizer", split_at("(a+)+\\d")), "t");
  EXPECT_THAT(refusal([&] { slow.encode(std::string(100, 'a')); }), HasSubstr("pattern fails on the text"));
}

TEST(TextStream, GivesWholeCharactersOnly) {
  data::TextStream stream(Tokenizer(), Tokens{'a', 0xE2});
  std::vector<std::string> texts;
  for (const int byte : {0x82, 0xAC, 0xFF, 0xC3, int{'b'}, 0xF0, 0x9F}) texts.push_back(stream.add(byte));
  EXPECT_THAT(texts, ElementsAre("", "€", "\uFFFD", "", "\uFFFDb", "", ""));
  EXPECT_EQ(stream.finish(), "\uFFFD");
  EXPECT_EQ(stream.finish(), "");
}

}  // namespace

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

data::Tokenizer small_tokenizer(const std::string& name) { return Tokenizer::parse(reference()[name]["json"], name); }

}  // namespace troupe::test
