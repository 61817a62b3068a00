#include "tests/data/text_fixture.hpp"
#include "troupe/core/detail/file.hpp"
#include "troupe/data/detail/text_file.hpp"

namespace troupe::test {
namespace {

using namespace std::string_literals;
using data::Tokenizer;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

std::string utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += {static_cast<char>(big_endian ? unit >> 8 : unit), static_cast<char>(big_endian ? unit : unit >> 8)};
  }
  return bytes;
}

TEST_F(Text, TextAsPeopleSaveItGivesTheTokensOfTheCleanFile) {
  const std::u16string wide = u"Café “crème”\r\n\r\n5 €\r\n";
  for (const std::string& saved :
       {"Café “crème”\n\n5 €\n"s, "\uFEFFCafé “crème”\n\n5 €\n"s, "Café “crème”\r\n\r\n5 €\r\n"s,
        "Café “crème”\r\r5 €\r"s, "Caf\xE9 \x93"s + "cr\xE8me\x94\r\n\r\n5 \x80\r\n", utf16(u"\uFEFF" + wide, false),
        utf16(u"\uFEFF" + wide, true), utf16(wide, false)}) {
    EXPECT_EQ(tokens(folder.write("a.txt", saved)), bpe.encode("Café “crème”\n\n5 €\n")) << saved;
  }
}

TEST_F(Text, JsonLinesAsPeopleSaveThemGiveTheTokensOfTheCleanFile) {
  for (const std::string& saved :
       {"{\"text\":\"é\\nb\"}\n{\"text\":\"the c\"}\n"s, "{\"text\":\"\\u00e9\\nb\"}\n{\"text\":\"the c\"}"s,
        "\uFEFF{\"text\":\"é\\nb\"}\r\n\uFEFF{\"text\":\"the c\"}\r\n"s,
        "{\"text\":\"\xE9\\nb\"}\n{\"text\":\"the c\"}\n"s,
        "\n{\"text\":\"é\\nb\"}\n \t\n{\"text\":\"\"}\n{\"text\":null}\n {\"text\" : \"the c\"} \n\n"s,
        "{\" Text \":\"é\\nb\"}\n{\"id\":[1],\"TEXT\":\"no\",\"text\":\"the c\"}\n"s,
        utf16(u"\uFEFF{\"text\":\"é\\nb\"}\r\n{\"text\":\"the c\"}\r\n", false)}) {
    EXPECT_EQ(tokens(folder.write("a.JSONL", saved)), bpe.encode("é\nb<|endoftext|>the c")) << saved;
  }
}

TEST_F(Text, JsonIsReadAsWhatItIsWhateverItsNameOrPacking) {
  const std::string lines = R"({"text":"a \"],[\\"})"
                            "\n"
                            R"({"id":[1,{}],"text":"the é"})"
                            "\n";
  const std::string array =
      " [\n {\n  \"text\": "
      R"("a \"],[\\")"
      "\n },\n"
      R"({"id":[1,{}],"text":"the é"})"
      "\n]\n";
  for (const Path& file :
       {folder.write("lines.txt", lines), folder.write("lines", lines), folder.write("array.json", array),
        folder.write("array.txt", array), folder.write("strings.json", R"(["a \"],[\\", null, "the é"])"),
        append_gzipped("a.JSONL.gz", lines), append_gzipped("a.json.gz", array), append_gzipped("a.txt.gz", lines)}) {
    EXPECT_EQ(tokens(file), bpe.encode("a \"],[\\<|endoftext|>the é")) << file;
  }
  for (const std::string prose : {"[Enter ROMEO]", "{\"Well\", he said}", "[1] A note", R"({"a": "}"} is an object.)",
                                  "{\"title\": \"Rain\"}\n\nIt rained.\n", "{\n \"tags\": [1]\n}\n\"Rain\", he said.",
                                  "[{\"a\": 1}]\nIt rained."}) {
    EXPECT_EQ(tokens(folder.write("play.txt", prose)), bpe.encode(prose));
  }
  EXPECT_THAT(fault("a.txt", "{\"text\":\"a\"}\nbroken\n{\"text\":\"b\"}\n"),
              HasSubstr("a.txt:2: expected JSON Lines"));
}

TEST_F(Text, AnArrayIsReadAcrossThePiecesOfItsFile) {
  const std::string first(detail::TextDecoder::block_size - 3, 'a');  // The first piece ends within the escape.
  const auto file = folder.write("a.json", "[\"" + first + R"(\",", "b"])");
  EXPECT_TRUE(text_in(*data::text({.path = file, .context = 4096}).train) == first + "\",\n\nb");
}

TEST_F(Text, AGzipIsItsMembersAndMustBeWhole) {
  append_gzipped("a.txt.gz", "Caf\xE9 ");
  const Path file = append_gzipped("a.txt.gz", "noir\r\n");
  const detail::TextFile read = detail::read_text_file(file, 100);
  EXPECT_EQ(read.text, "Café noir\n");
  EXPECT_EQ(read.encoding, "windows-1252");
  const std::string packed = detail::read_file(file, 1000);
  EXPECT_THAT(fault("cut.gz", packed.substr(0, packed.size() - 3)),
              HasSubstr("cut.gz: is gzipped, and damaged or cut"));
  EXPECT_THAT(fault("bad.gz", packed.substr(0, 12) + "??" + packed.substr(14)), HasSubstr("bad.gz: is gzipped, and"));
}

TEST_F(Text, AGzipUnpacksOnlyToItsLimits) {
  const Path file = append_gzipped("a.gz", std::string(1 << 20, 'a'));
  EXPECT_THAT(refusal([&] { detail::read_text_file(file, 100'000); }), HasSubstr("larger than the limit of 100000"));
  const std::string member = detail::read_file(file, 10'000);
  std::string bomb;
  for (int i = 0; i < 200; ++i) bomb += member;
  const auto read_all = [&] {
    detail::TextReader reader(folder.write("bomb.gz", bomb));
    while (!reader.next().empty()) continue;
  };
  EXPECT_THAT(refusal(read_all), HasSubstr("bomb.gz: unpacks to more than the limit of 200 times its size"));
}

TEST_F(Text, TheJobNamesAnEncodingAndDataEncodingSettlesDoubt) {
  folder.write("text/mac.txt",
               "Gr\x9A\xA7"
               "e");
  folder.write("text/unicode.txt", "süß");
  const auto read = [&](const std::string& keys) {
    return detail::read_text(job("data.path = 'text'\n" + keys), 2, {});
  };
  EXPECT_THAT(read("").train->notes(),
              testing::Contains("read 1 file as windows-1252; if that is wrong, set data.encoding"));
  const data::Splits named = read("data.encoding = 'macintosh'");
  EXPECT_EQ(text_in(*named.train), "Größe\n\nsüß");
  const auto stored = detail::text_preparation(named.preparation->to_json(), "saved");
  EXPECT_EQ(text_in(*stored->labelled(folder.path() / "text/mac.txt")), "Größe");
  EXPECT_THAT(refusal([&] { read("data.encoding = 'runes'"); }), HasSubstr("job.toml:2: data.encoding is \"runes\""));
}

TEST_F(Text, AFolderIsItsDocumentsInOrderLessWhatIsHidden) {
  folder.write("b.txt", "two");
  folder.write("a.md", utf16(u"\uFEFFone", false));
  folder.write("a0.txt", "");
  folder.write("more/c.jsonl", R"({"text":"three"})");
  for (const char* hidden : {".DS_Store", "._a.md", ".git/HEAD", "__MACOSX/a.md", "Thumbs.db", "b.txt~"}) {
    folder.write(hidden, "\0\1junk"s);
  }
  EXPECT_EQ(tokens(folder.path()), bpe.encode("one<|endoftext|>two<|endoftext|>three"));
  bpe = Tokenizer();
  EXPECT_EQ(tokens(folder.path()), bpe.encode("one\n\ntwo\n\nthree"));
}

TEST_F(Text, WhatDescribesAFolderIsLeftOutAndATableIsRefused) {
  folder.write("README.md", "about");
  const auto train = [&] { return data::text({.path = folder.path(), .context = 2}).train; };
  EXPECT_EQ(text_in(*train()), "about");
  folder.write("a.txt", "{\"text\":\"one\"}\n{\"text\":\"\"}");
  folder.write("more/LICENSE", "free");
  for (int time = 0; time < 2; ++time) {  // The second comes from the cache.
    EXPECT_EQ(text_in(*train()), "one");
    EXPECT_THAT(train()->notes(),
                ElementsAre("1 document with 3 tokens", "left out as not part of the text: README.md, LICENSE",
                            "skipped 1 empty document"));
  }
  folder.write("b.csv", "x,y");
  folder.write("more/c.TSV", "x\ty");
  EXPECT_THAT(refusal(train), HasSubstr("a table is not running text: b.csv, c.TSV."));

  detail::use_edition(1);
  EXPECT_EQ(text_in(*train()), "about\n\n{\"text\":\"one\"}\n{\"text\":\"\"}\n\nx,y\n\nfree\n\nx\ty");
}

TEST_F(Text, WhatCannotBeTrainedOnIsRefusedByName) {
  const auto with = [](const data::TextOptions& options) { return refusal([&] { data::text(options); }); };
  EXPECT_THAT(with({.path = folder.path() / "gone", .context = 3}), HasSubstr("gone: cannot be read"));
  EXPECT_THAT(with({.path = folder.path(), .context = 3}), HasSubstr("holds no files"));
  const auto good = folder.write("good", "abcdefghij");
  EXPECT_THAT(with({.path = good, .context = 3, .valid = 10.0}), HasSubstr("hold out is 10"));
  EXPECT_THAT(with({.path = good, .context = 3, .field = "body"}), HasSubstr("good: has no field \"body\""));
  EXPECT_THAT(with({.path = folder.write("run", std::string(18 << 20, 'a')), .context = 3, .tokenizer = bpe}),
              HasSubstr("run: runs on for more than the limit"));
  EXPECT_THAT(fault("empty", ""), HasSubstr("empty: has 0 tokens"));
  EXPECT_THAT(fault("short", "abc"), HasSubstr("short: has 3 tokens to train on"));
  EXPECT_THAT(fault("packed", "\xFD\x37zXZ 0123456789"), HasSubstr("packed: is packed with xz"));
  EXPECT_THAT(fault("paper", "%PDF-1.7 and so on"), HasSubstr("paper: is a PDF"));
  EXPECT_THAT(fault("binary", "abc\ndef\0ghi"s), HasSubstr("binary:2: this is not text"));
  EXPECT_THAT(cached(".incomplete"), testing::IsEmpty());
}

TEST_F(Text, ABrokenLineOfJsonIsRefusedByItsNumber) {
  const std::pair<std::string, std::string> cases[] = {
      {R"({"text":"cut)", "this is not JSON"},
      {R"({"text":"a"} {"text":"b"})", "this is not JSON"},
      {R"({"text":3})", R"(the field "text" holds 3, expected a string)"},
      {R"({"text":"a","text":["b"]})", R"(the field "text" holds ["b"], expected a string)"},
      {R"({"more":{"text":"a"}})", R"(there is no field "text" among ["more"])"},
      {R"({"body":"a","id":1})", R"(there is no field "text" among ["body", "id"])"},
      {R"({"Text":"a","TEXT":"b"})", R"(there is no field "text")"},
      {R"([{"text":"a"}])", "expected JSON Lines"},
      {R"({"a":)" + std::string(100, '['), "the JSON nests deeper"}};
  for (const auto& [line, cause] : cases) {
    EXPECT_THAT(fault("a.jsonl", "{\"text\":\"good\"}\r\n\r\n" + line), HasSubstr("a.jsonl:3: " + cause));
  }
}

TEST_F(Text, AllTheFaultsOfAFileOfJsonComeInOneMessage) {
  EXPECT_THAT(fault("a.jsonl", "{}\n{\"text\":\"good\"}\n{\"text\":3}\n{}\n{}\n"),
              AllOf(HasSubstr("a.jsonl:1: there is no field"), HasSubstr("(also in line 4, 5)\n"),
                    HasSubstr("a.jsonl:3: the field \"text\" holds 3")));
  EXPECT_THAT(fault("a.json", "[\n\"good\",\n7,\n{\n\"text\": oops},\n\"cut"),
              AllOf(HasSubstr("a.json:3: the array holds 7"), HasSubstr("a.json:5: this is not JSON"),
                    HasSubstr("a.json:6: the file is cut off")));
  EXPECT_THAT(fault("a.json", "[\"one\"]\n[\"two\"]"), HasSubstr("a.json:2: more follows the array"));
}

}  // namespace
}  // namespace troupe::test
