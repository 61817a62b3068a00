// Small tokenizers in the forms that the families of models publish.

#include <random>

#include "tests/core/fixtures.hpp"
#include "tests/data/tokenizer_cases.hpp"
#include "troupe/core/detail/json.hpp"
#include "troupe/data/detail/tokenizer/encoder.hpp"

namespace troupe::test {
namespace {

using data::ByteRange;
using data::Tokenizer;
using detail::Json;
using testing::ElementsAre;
using Tokens = std::vector<std::int32_t>;

const Json& form_reference() {
  static const Json all = detail::read_json(TROUPE_SOURCE_DIR "/tests/reference/tokenizer_forms.json", 1 << 24);
  return all;
}

/// Calls `check` with the tokenizer of each form, and with what transformers gives for it.
void for_each_form(const std::function<void(const Tokenizer&, const Json&)>& check) {
  for (const auto& [name, expected] : form_reference()["forms"].items()) {
    SCOPED_TRACE(name);
    check(tokenizer_of_form(name), expected);
  }
}

/// The text of each token's range.
std::vector<std::string> sources(const Tokenizer& tokenizer, const std::string& text) {
  std::vector<std::string> all;
  for (const auto [begin, end] : tokenizer.encode_with_ranges(text).ranges)
    all.push_back(text.substr(begin, end - begin));
  return all;
}

TEST(TokenizerForms, EachGivesTheIdsAndTheTextOfTransformers) {
  for_each_form([](const Tokenizer& tokenizer, const Json& expected) {
    EXPECT_EQ(tokenizer.size(), expected["size"].get<std::int64_t>());
    for (std::size_t i = 0; const Json& text : form_reference()["texts"]) {
      const Tokens ids = expected["ids"][i];
      EXPECT_EQ(tokenizer.encode(text.get<std::string>()), ids) << text;
      EXPECT_EQ(tokenizer.decode(ids), expected["decoded"][i].get<std::string>());
      EXPECT_EQ(streamed(tokenizer, ids), expected["decoded"][i++].get<std::string>());
    }
  });
}

TEST(TokenizerForms, RangesChangeNoTokenAndGoForwards) {
  for_each_form([](const Tokenizer& tokenizer, const Json& /*expected*/) {
    for (const std::string text : form_reference()["texts"]) {
      const data::Encoding encoding = tokenizer.encode_with_ranges(text);
      EXPECT_EQ(encoding.tokens, tokenizer.encode(text, false));
      ASSERT_EQ(encoding.ranges.size(), encoding.tokens.size());
      for (std::size_t done = 0; const auto [begin, end] : encoding.ranges) {
        EXPECT_TRUE(std::exchange(done, end) <= begin && begin <= end && end <= text.size()) << text;
      }
    }
  });
}

TEST(TokenizerForms, RangesAreInTheTextAsItWasBeforeNormalizing) {
  EXPECT_THAT(sources(tokenizer_of_form("Llama 2"), "the the</s>Z"), ElementsAre("the", " the", "</s>", "", "Z"));
  EXPECT_THAT(sources(tokenizer_of_form("Phi-3"), "<|end|> \nthe"), ElementsAre("<|end|> \n", "the"));
  // The Kelvin sign becomes a K.
  EXPECT_THAT(sources(tokenizer_of_form("Qwen"), "\u212A the<|im_end|>"), ElementsAre("\u212A", " the", "<|im_end|>"));
}

TEST(TokenizerForms, ASpecialTokensNameStaysTextWhereItIsPlain) {
  for_each_form([](const Tokenizer& tokenizer, const Json& expected) {
    const std::string text = form_reference()["text with names"];
    const ByteRange whole{0, text.size()};
    EXPECT_EQ(tokenizer.encode_with_ranges(text, std::span(&whole, 1)).tokens, expected["plain ids"].get<Tokens>());
  });
  const Tokenizer qwen = tokenizer_of_form("Qwen");
  const ByteRange last_sign{9, 10};
  Tokens expected = qwen.encode("<|im_end");
  std::ranges::copy(qwen.encode("|><|im_end|>"), std::back_inserter(expected));
  EXPECT_EQ(qwen.encode_with_ranges("<|im_end|><|im_end|>", std::span(&last_sign, 1)).tokens, expected);
}

TEST(TokenizerForms, MergesDoNotMakeASpecialTokenOfAPlainName) {
  const Tokenizer tokenizer = Tokenizer::parse(R"({"added_tokens":[{"id":4,"content":"<s>","special":true}],"model":
      {"vocab":{"<":0,"s":1,">":2,"<s":3,"<s>":4},"merges":["< s","<s >"]}})",
                                               "merging");
  const ByteRange first{0, 3};
  EXPECT_THAT(tokenizer.encode_with_ranges("<s><s>", std::span(&first, 1)).tokens, ElementsAre(0, 1, 2, 4));
  EXPECT_THAT(tokenizer.special_tokens(), ElementsAre(std::pair("<s>", 4)));
  EXPECT_EQ(tokenizer.find("<s"), 3);
  EXPECT_EQ(tokenizer.find("s>"), std::nullopt);
}

TEST(TokenizerForms, AStreamKeepsTheSpaceBehindItsPrompt) {
  const Tokenizer llama = tokenizer_of_form("Llama 2");
  const Tokens word = llama.encode("the", false);
  EXPECT_EQ(streamed(llama, word), "the");
  EXPECT_EQ(streamed(llama, word, word), " the");
}

TEST(TokenizerForms, TextCutWhereTheEncoderAllowsGivesTheSameTokens) {
  std::string text;
  while (text.size() < 8000) {
    for (const Json& sample : form_reference()["texts"]) text += sample.get<std::string>();
  }
  const auto check = [&](const Tokenizer& tokenizer, const Json& /*expected*/) {
    detail::tokenizing::Encoder encoder(detail::rules_of(tokenizer));
    const Tokens whole = encoder.encode(text);
    int cuts = 0;
    for (std::size_t seen = 2000; seen < text.size(); seen += 151) {
      const std::size_t cut = encoder.last_cut(text.substr(0, seen));
      if (cut == 0) continue;
      Tokens tokens = encoder.encode(text.substr(0, cut));
      std::ranges::copy(encoder.encode(text.substr(cut), detail::tokenizing::Start::continued),
                        std::back_inserter(tokens));
      ASSERT_TRUE(tokens == whole) << cut;
      ++cuts;
    }
    EXPECT_GT(cuts, 25);
  };
  for_each_form(check);
  for (const char* name : {"like GPT-2", "like SmolLM2", "added tokens"}) check(small_tokenizer(name), {});
}

// With quadratic work, this would not end within the limit for a test.
TEST(TokenizerForms, HugeRunsOfOneCharacterAreEncoded) {
  for (const Tokenizer& tokenizer :
       {small_tokenizer("like SmolLM2"), tokenizer_of_form("Llama 2"), tokenizer_of_form("tekken")}) {
    for (const char letter : {'a', 'T', ' ', '\n', '1', '<', '\xC3'}) {
      const std::string text = std::string(400'000, letter) + "b";
      EXPECT_TRUE(tokenizer.decode(tokenizer.encode(text, false)) == text) << letter;
    }
  }
}

TEST(TokenizerForms, AnyValueInAnyPlaceIsReadOrRefusedAndNothingElse) {
  const Json values = Json::parse(R"([null, true, -1, 0, 300, 1.5, "", "a", "a b", "Digits", [], [[]], {}, {"a":1}])");
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (const auto& files : {files_of_form("Llama 2"), files_of_form("Llama 3"), files_of_form("Metaspace, split"),
                            files_of_encoder("BERT"), files_of_encoder("Unigram, as written")}) {
    const Json whole = Json::parse(files.at("tokenizer.json"));
    const Json leaves = whole.flatten();
    for (const auto& [path, leaf] : leaves.items()) {
      if ((path.starts_with("/model/vocab") || path.starts_with("/model/merges")) && random() % 100 != 0) continue;
      Json::json_pointer place(path);
      while (random() % 2 == 0 && !place.parent_pointer().empty()) place.pop_back();
      Json json = whole;
      json[place] = values[random() % values.size()];
      const auto use = [&] {
        const Tokenizer tokenizer = Tokenizer::parse(json.dump(), "t");
        tokenizer.decode(tokenizer.encode("a <s> b</s> 12 é\n\n"));
      };
      EXPECT_THAT(refusal(use), testing::AnyOf("(accepted)", testing::StartsWith("t: "))) << path;
    }
  }
}

}  // namespace

std::map<std::string, std::string> files_of_form(const std::string& name) {
  const Json& form = form_reference()["forms"].at(name);
  Json tokenizer = form["tokenizer.json"];
  tokenizer["model"].update(form_reference()["tables"][form["tables"].get<std::string>()]);
  return {{"tokenizer.json", tokenizer.dump()}, {"tokenizer_config.json", form["tokenizer_config.json"].dump()}};
}

std::string streamed(const Tokenizer& tokenizer, const Tokens& tokens, const Tokens& prompt) {
  data::TextStream stream(tokenizer, prompt);
  std::string text;
  for (const std::int32_t token : tokens) text += stream.add(token);
  return text + stream.finish();
}

Tokenizer tokenizer_of_form(const std::string& name) {
  const ScratchFolder folder;
  for (const auto& [file, text] : files_of_form(name)) folder.write(file, text);
  return Tokenizer::load(folder.path());
}

}  // namespace troupe::test
