// Small tokenizers in the forms that encoders have. See tests/reference/tokenizer_encoders.py.

#include <zlib.h>

#include <random>

#include "tests/core/fixtures.hpp"
#include "tests/data/tokenizer_cases.hpp"
#include "troupe/core/detail/json.hpp"

namespace troupe::test {
namespace {

using data::Tokenizer;
using detail::Json;
using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;
using Tokens = std::vector<std::int32_t>;

const Json& encoder_reference() {
  static const Json all = detail::read_json(TROUPE_SOURCE_DIR "/tests/reference/tokenizer_encoders.json", 1 << 24);
  return all;
}

Tokenizer loaded_from(const std::map<std::string, std::string>& files) {
  const ScratchFolder folder;
  for (const auto& [file, text] : files) folder.write(file, text);
  return Tokenizer::load(folder.path());
}

Tokenizer tokenizer_of_encoder(const std::string& name) { return loaded_from(files_of_encoder(name)); }

void expect_inputs(const Tokenizer& tokenizer, const Json& expected) {
  EXPECT_EQ(tokenizer.size(), expected["size"].get<std::int64_t>());
  for (std::size_t i = 0; const Json& question : encoder_reference()["questions"]) {
    const std::string text = question[0];
    const auto second = question[1].is_null() ? std::nullopt : std::optional(question[1].get<std::string>());
    const data::EncoderInput input = tokenizer.encode_input(text, second, question[2]);
    EXPECT_EQ(Json::array({input.tokens, input.types}), expected["inputs"][i]) << question;
    EXPECT_EQ(streamed(tokenizer, input.tokens), expected["decoded"][i++].get<std::string>());
    EXPECT_EQ(input.is_cut, tokenizer.encode_input(text, second, 1000).tokens != input.tokens);
    EXPECT_EQ(tokenizer.encode(text), tokenizer.encode_input(text, {}, 1000).tokens);
    EXPECT_EQ(tokenizer.encode(text, false), tokenizer.encode_with_ranges(text).tokens);
  }
}

/// Why the tokenizer.json of a form is refused, with another value in one place.
std::string refusal_with(const std::string& form, const std::string& pointer, const Json& value) {
  Json json = Json::parse(tokenizer_of_encoder(form).json());
  json[Json::json_pointer(pointer)] = value;
  return refusal([&] { Tokenizer::parse(json.dump(), "t"); });
}

TEST(EncodersTokenizers, GiveTheIdsTypesAndTextOfTransformersAlsoOnceStored) {
  for (const auto& [name, expected] : encoder_reference()["forms"].items()) {
    SCOPED_TRACE(name);
    const Tokenizer tokenizer = tokenizer_of_encoder(name);
    expect_inputs(tokenizer, expected);
    expect_inputs(Tokenizer::parse(tokenizer.json(), "stored"), expected);
  }
}

TEST(EncodersTokenizers, NormalizeAndCutAtEveryCharacterAsHuggingFacesLibraryDoes) {
  for (const Json& expected : encoder_reference()["every character"]) {
    const Tokens all = Tokenizer::parse(expected["json"], "revealing").encode(every_character());
    EXPECT_EQ(crc32_z(0, reinterpret_cast<const Bytef*>(all.data()), all.size() * 4),
              expected["crc32"].get<std::uint32_t>());
  }
}

TEST(EncodersTokenizers, OlderFilesMayBeSavedOnWindows) {
  for (const char* const name : {"BERT, older files", "RoBERTa, older files"}) {
    auto files = files_of_encoder(name);
    for (auto& [file, text] : files) {
      std::string saved = "\xEF\xBB\xBF";
      for (const char letter : text + "\n") saved += letter == '\n' ? "\r\n" : std::string(1, letter);
      text = saved;
    }
    expect_inputs(loaded_from(files), encoder_reference()["forms"][name]);
  }
}

TEST(EncodersTokenizers, AFolderThatCannotBeReadSaysWhy) {
  const std::array<std::string, 3> cases[] = {
      {"tokenizer_config.json", R"({"tokenizer_class":"BertJapaneseTokenizer"})", "is not BERT's"},
      {"tokenizer_config.json", R"({"truncation_side":"Left"})", R"("truncation_side" is "Left")"},
      {"config.json", R"({"model_type":"xlm-roberta"})", "save_pretrained"},
      {"tokenizer_config.json", R"({"do_lower_case":"no"})", "\"do_lower_case\" is neither true nor false"},
      {"tokenizer_config.json", R"({"cls_token":null})", "\"cls_token\" names no token"},
      {"vocab.txt", "\n", "vocab.txt: is empty"},
      {"vocab.txt", "a\nb\n", "unk_token \"[UNK]\" is not in its vocabulary"},
      {"vocab.txt", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"}};
  for (const auto& [file, text, cause] : cases) {
    auto files = files_of_encoder("BERT, older files");
    files[file] = text;
    EXPECT_THAT(refusal([&] { loaded_from(files); }), HasSubstr(cause));
  }
}

TEST(EncodersTokenizers, AnInputThatCannotBeMadeIsRefused) {
  const Tokenizer bert = tokenizer_of_encoder("BERT");
  EXPECT_THAT(bert.encode_input("a", "b", 3).tokens, testing::ElementsAre(2, 3, 3));
  EXPECT_THAT(refusal([&] { bert.encode_input("a", "b", 2); }), HasSubstr("2 tokens is too short for the 3"));
  EXPECT_THAT(refusal([&] { tokenizer_of_form("Llama 2").encode_input("a", "b", 9); }),
              HasSubstr("no template for a pair"));
}

TEST(EncodersTokenizers, ADamagedFileIsRefusedWithItsCause) {
  const std::string map = "/normalizer/precompiled_charsmap";
  const std::string intact = Json::parse(tokenizer_of_encoder("XLM-RoBERTa").json())[Json::json_pointer(map)];
  const std::tuple<std::string, std::string, Json, std::string> cases[] = {
      {"XLM-RoBERTa", map, "#", "is not Base64"},
      {"XLM-RoBERTa", map, intact.substr(0, 400), "is cut short"},
      {"XLM-RoBERTa", map, "BAAAAAAAAAAA", "leads outside itself"},
      {"XLM-RoBERTa", "/model/unk_id", 9999, "\"unk_id\" is 9999"},
      {"XLM-RoBERTa", "/model/vocab/7/1", "high", "entry 7 of its \"vocab\""},
      {"XLM-RoBERTa", "/model/vocab/7/0", std::string(2000, 'a'), "limit of 1024"},
      {"XLM-RoBERTa", "/model/byte_fallback", true, "Unigram with byte_fallback"},
      {"BERT", "/model/max_input_chars_per_word", -1, "max_input_chars_per_word"},
      {"BERT", "/pre_tokenizer/type", "ByteLevel", "WordPiece after ByteLevel"},
      {"Unigram, as written", "/post_processor/pair/0/Sequence/type_id", -1, "type_id -1"}};
  for (const auto& [form, pointer, value, cause] : cases) {
    EXPECT_THAT(refusal_with(form, pointer, value), AllOf(StartsWith("t: "), HasSubstr(cause)));
  }
}

TEST(EncodersTokenizers, AnyChangeToAMapOfCharactersIsReadOrRefused) {
  const Json intact = Json::parse(tokenizer_of_encoder("XLM-RoBERTa").json());
  std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  int refused = 0;
  for (int round = 0; round < 300; ++round) {
    Json json = intact;
    auto& map = json["normalizer"]["precompiled_charsmap"].get_ref<std::string&>();
    map[random() % map.size()] = "ABQgw9+/"[random() % 8];
    const std::string why = refusal([&] { Tokenizer::parse(json.dump(), "t").encode("\uFF21\u0301 e\u0301\n\uFB01"); });
    EXPECT_THAT(why, testing::AnyOf("(accepted)", StartsWith("t: its \"precompiled_charsmap\" is damaged")));
    refused += why != "(accepted)" ? 1 : 0;
  }
  EXPECT_GT(refused, 0);
}

// With quadratic work, this would not end within the limit for a test.
TEST(EncodersTokenizers, HugeWordsAndRunsOfAccentsAreEncoded) {
  const Tokenizer bert = tokenizer_of_encoder("BERT");
  const Tokenizer xlm_roberta = tokenizer_of_encoder("XLM-RoBERTa");
  for (const char* const part : {"a", "\u0301\u0323", "\u0F73", "\U0001F1EB", "\u200D"}) {
    std::string word = "a";
    while (word.size() < 1'000'000) word += part;
    EXPECT_EQ(bert.encode(word, false).size(), 1) << part;
    EXPECT_EQ(xlm_roberta.encode_with_ranges(word).ranges.back().end, word.size()) << part;
  }
}

TEST(EncodersTokenizers, ALongRunOfAccentsIsPutInCanonicalOrder) {
  const Tokenizer decomposing = tokenizer_of_form("other splits");
  std::string mixed = "a";
  std::string below;
  std::string above;
  for (int i = 0; i < 200; ++i) {
    mixed += "\u0301\u0323\u0344";  // The last is U+0308 and U+0301.
    below += "\u0323";
    above += "\u0301\u0308\u0301";
  }
  EXPECT_EQ(decomposing.decode(decomposing.encode(mixed + "b")), "a" + below + above + "b");
}

}  // namespace

std::map<std::string, std::string> files_of_encoder(const std::string& name) {
  std::map<std::string, std::string> files;
  for (const auto& [file, content] : encoder_reference()["forms"].at(name)["files"].items()) {
    files[file] = content.is_string() ? encoder_reference()["shared"][content.get<std::string>()].get<std::string>()
                                      : content.dump();
  }
  return files;
}

}  // namespace troupe::test
