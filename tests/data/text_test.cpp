#include "troupe/data/text.hpp"

#include <set>

#include "tests/data/text_fixture.hpp"
#include "troupe/core/detail/json.hpp"
#include "troupe/data/detail/text/unpacked_text.hpp"

namespace troupe::test {
namespace {

namespace fs = std::filesystem;
using data::Tokenizer;
using testing::ElementsAre;
using testing::HasSubstr;

/// The tokenizer of bytes, with "<" before each text and perhaps ">" behind it.
Tokenizer wrapping_tokenizer(bool behind, const std::string& end_of_text) {
  detail::Json json = detail::Json::parse(Tokenizer().json());
  json["post_processor"] = detail::Json::parse(R"({"type":"TemplateProcessing",
      "single":[{"SpecialToken":{"id":"<"}},{"Sequence":{"id":"A"}},{"SpecialToken":{"id":">"}}],
      "special_tokens":{"<":{"ids":[60]},">":{"ids":[62]}}})");
  json["added_tokens"] = detail::Json::parse(R"([{"id":62,"content":">"}])");
  if (!behind) json["post_processor"]["single"].erase(2);
  return Tokenizer::parse(json.dump(), "wrapping", end_of_text);
}

TEST_F(Text, AnEpochPredictsEachTokenOnceAndValidationEachThatIsHeldOut) {
  const auto file = folder.write("a.txt", "abcdefghij");
  const data::Splits splits = data::text({.path = file, .context = 3, .valid = 0.4});
  EXPECT_EQ(splits.classes, 256);
  EXPECT_THAT(windows(*splits.train), ElementsAre("abc>bcd", "de_>ef?"));
  EXPECT_THAT(windows(*splits.valid), ElementsAre("fgh>ghi", "i__>j??"));
  EXPECT_THAT(windows(*data::text({.path = file, .context = 2, .valid = 0.4}).valid), ElementsAre("fg>gh", "hi>ij"));
}

TEST_F(Text, EachPassPredictsEveryTokenOnceFromANewOffset) {
  folder.write("a.txt", "abcdefghijk");
  for (const std::string length : {"train.steps = 9", "train.epochs = 9"}) {
    const auto train = detail::read_text(job("data.path = 'a.txt'\n" + length), 4, {}).train;
    EXPECT_THAT(windows(*train), ElementsAre("abcd>bcde", "efgh>fghi", "ij__>jk??"));
    EXPECT_THAT(windows(*train, 3), ElementsAre("defg>efgh", "hija>ijkb", "bc__>cd??"));
    std::set<std::string> first_windows;
    for (std::uint64_t epoch_key = 0; epoch_key < 10; ++epoch_key) {
      std::string targets;
      for (const std::string& window : windows(*train, epoch_key)) targets += window.substr(5);
      std::ranges::sort(targets);
      EXPECT_EQ(targets, "??bcdefghijk");
      first_windows.insert(windows(*train, epoch_key)[0]);
    }
    EXPECT_EQ(first_windows.size(), 10);
  }
}

TEST_F(Text, AStrideFixesTheWindows) {
  folder.write("a.txt", "abcdef");
  const auto train = [&](const std::string& keys) {
    return windows(*detail::read_text(job("data.path = 'a.txt'\n" + keys), 3, {}).train, 1);
  };
  EXPECT_THAT(train("data.stride = 1"), ElementsAre("abc>bcd", "bcd>cde", "cde>def"));
  EXPECT_THAT(train("data.stride = 3"), ElementsAre("abc>bcd", "de_>ef?"));
  EXPECT_THAT(refusal([&] { train("data.stride = 4"); }), HasSubstr("job.toml:2: data.stride is 4"));

  detail::use_edition(1);
  EXPECT_THAT(train("train.steps = 9"), ElementsAre("abc>bcd", "bcd>cde", "cde>def"));
  EXPECT_THAT(train("train.epochs = 9"), ElementsAre("abc>bcd", "de_>ef?"));
}

TEST_F(Text, ValidationMayBeAnotherFileOrNothing) {
  const auto file = folder.write("a.txt", "abcd");
  const data::Splits splits = data::text({.path = file, .context = 3, .valid = folder.write("b.txt", "xy")});
  EXPECT_THAT(windows(*splits.train), ElementsAre("abc>bcd"));
  EXPECT_THAT(windows(*splits.valid), ElementsAre("x__>y??"));
  EXPECT_EQ(data::text({.path = file, .context = 3}).valid, nullptr);
}

TEST_F(Text, TokensOfEachWidthAreKeptWhole) {
  const auto file = folder.write("a.txt", "éb");
  EXPECT_THAT(tokens_in(*data::text({.path = file, .context = 1}).train), ElementsAre(0xC3, 0xA9, 'b'));
  for (const int id : {256, 65535, 65536}) {
    std::string json = Tokenizer().json();
    bpe = Tokenizer::parse(json.replace(json.find("\"b\":98"), 6, "\"b\":" + std::to_string(id)), "wide");
    EXPECT_THAT(tokens(file), ElementsAre(0xC3, 0xA9, id));
  }
}

TEST_F(Text, EachDocumentHasThePostProcessorsTokensAndOneEndOfText) {
  const auto file = folder.write("a.json", R"(["one", "two"])");
  const auto text = [&](const Tokenizer& tokenizer) {
    return text_in(*data::text({.path = file, .context = 2, .tokenizer = tokenizer}).train);
  };
  EXPECT_EQ(text(wrapping_tokenizer(false, ">")), "<one><two");
  EXPECT_EQ(text(wrapping_tokenizer(true, ">")), "<one><two>");
  EXPECT_EQ(text(wrapping_tokenizer(false, "<")), "<one<two");
}

TEST_F(Text, APreparationKeepsWhetherItsTokenizerAddedBos) {
  const auto file = folder.write("a.txt", "abcd");
  const auto stored = [&] {
    return data::text({.path = file, .context = 2, .tokenizer = wrapping_tokenizer(false, ">")}).preparation->to_json();
  };
  detail::use_edition(1);
  const std::string first = stored();
  detail::use_edition(detail::latest_edition);
  EXPECT_THAT(first, HasSubstr(R"("format":1)"));
  EXPECT_EQ(text_in(*detail::text_preparation(first, "saved")->labelled(file)), "abcd");
  EXPECT_EQ(detail::text_preparation(first, "saved")->to_json(), first);
  EXPECT_EQ(text_in(*detail::text_preparation(stored(), "saved")->labelled(file)), "<abcd");
}

TEST_F(Text, TheFirstDocumentsCanBeSeenBeforeTheyArePacked) {
  const auto train = data::text({.path = folder.write("a.json", R"(["a", "held", "seventh", "b"])"),
                                 .context = 5,
                                 .valid = folder.write("held.txt", "held")})
                         .train;
  const auto first = [&](std::int64_t count) {
    std::vector<std::string> texts;
    for (const Tokens& piece : dynamic_cast<const detail::UnpackedText&>(*train).first_documents(count)) {
      texts.push_back(Tokenizer().decode(piece));
    }
    return texts;
  };
  EXPECT_THAT(first(9), ElementsAre("a\n\n", "seven", "th\n\n", "b"));
  EXPECT_THAT(first(1), ElementsAre("a\n\n"));
}

TEST_F(Text, ThePreparationStandsAloneAndReadsOtherTextAlike) {
  folder.write("a.jsonl", R"({"body":"there and there and there"})");
  const auto file = folder.write("model/tokenizer.json", bpe.json());
  folder.write("model/tokenizer_config.json", R"({"eos_token":"<end>"})");
  const Config config = job("[data]\npath = 'a.jsonl'\ntext = 'body'");
  const data::Splits splits = detail::read_text(config, 2, Tokenizer::load(file));
  EXPECT_FALSE(config.entries().contains("data.tokenizer"));
  EXPECT_EQ(splits.classes, bpe.size() + 1);
  const std::string json = splits.preparation->to_json();
  EXPECT_EQ(detail::read_text(job("[data]\npath = 'a.jsonl'\ntext = 'body'\ntokenizer = 'model'"), 2, {})
                .preparation->to_json(),
            json);
  fs::remove_all(file.parent_path());

  const auto again = detail::text_preparation(json, "saved");
  EXPECT_EQ(again->to_json(), json);
  EXPECT_EQ(again->signature().input, (TensorType{DType::i32, {2}}));
  EXPECT_EQ(again->signature().vocabulary, bpe.size() + 1);
  const auto end = static_cast<std::int32_t>(bpe.size());
  EXPECT_THAT(again->tokenizer()->encode("<end>"), ElementsAre(end));
  EXPECT_EQ(tokens_in(*again->labelled(folder.write("b.jsonl", "{\"body\":\"x\"}\n{\"body\":\"y\"}"))),
            (Tokens{bpe.encode("x")[0], end, bpe.encode("y")[0]}));
  EXPECT_THAT(refusal([&] { again->unlabelled(file); }), HasSubstr("troupe generate"));
}

TEST_F(Text, APreparationOfAnotherKindOrFormatIsRefused) {
  const auto fault = [](const std::string& json) { return refusal([&] { detail::text_preparation(json, "saved"); }); };
  EXPECT_EQ(fault(R"({"kind":"text","format":1,"context":2,"field":"text","tokenizer":"bytes"})"), "(accepted)");
  EXPECT_THAT(fault(R"({"kind":"csv"})"), HasSubstr("saved: is not that of a language model"));
  EXPECT_THAT(fault(R"({"kind":"text","format":3})"), HasSubstr("saved: has the format 3"));
  EXPECT_THAT(fault(R"({"kind":"text","format":1,"context":0,"field":"text","tokenizer":"bytes"})"),
              HasSubstr("damaged"));
}

}  // namespace
}  // namespace troupe::test
