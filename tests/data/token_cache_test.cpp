#include <future>

#include "tests/data/text_fixture.hpp"
#include "troupe/core/detail/file.hpp"
#include "troupe/core/detail/json.hpp"
#include "troupe/data/detail/text/token_writer.hpp"

namespace troupe::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using testing::ElementsAre;

TEST_F(Text, ALongTextIsEncodedInPiecesAsIfWhole) {
  std::string text;
  for (int i = 0; text.size() < 2'500'000; ++i) text += "the  é" + std::to_string(i % 999) + "'s<|endoftext|> \n\n";
  EXPECT_TRUE(tokens(folder.write("a.txt", text), 4096) == bpe.encode(text));
  EXPECT_TRUE(tokens(folder.write("a.jsonl", "{\"text\":\"a" + std::string(1'100'000, '!') + "\"}"), 4096) ==
              bpe.encode("a" + std::string(1'100'000, '!')));
}

TEST_F(Text, OnlyTheStartOfADocumentGetsASpaceWhereverPassagesEnd) {
  bpe = tokenizer_of_form("Llama 2");
  std::string text;
  for (int i = 0; text.size() < 1'200'000; ++i) text += "the  é" + std::to_string(i % 999) + " and</s> there\n";
  Tokens expected;
  std::string lines;
  for (const std::string& document : {text, "a"s, std::string(900'000, 'b'), "the"s}) {
    if (!expected.empty()) expected.push_back(*bpe.end_of_text());
    std::ranges::copy(bpe.encode(document), std::back_inserter(expected));
    lines += detail::Json{{"text", document}}.dump() + "\n";
  }
  EXPECT_TRUE(tokens(folder.write("a.jsonl", lines), 4096) == expected);
}

TEST_F(Text, AnyNumberOfThreadsWritesTheSameBytes) {
  std::string lines;
  std::string text;
  for (int i = 0; lines.size() < 3'300'000; ++i) {
    const std::string document = std::to_string(i) + std::string(i % 9999, 'x');
    lines += "{\"text\":\"" + document + "\"}\n";
    text += (i > 0 ? "\n\n" : "") + document;
  }
  const detail::Corpus corpus(folder.write("a.jsonl", lines), "text");
  const auto written = [&](int threads) {
    detail::PartialFile partial(folder.path() / "tokens");
    detail::write_tokens(corpus, data::Tokenizer(), threads, partial);
    return detail::read_file(partial.path(), 1 << 24);
  };
  const std::string alone = written(1);
  EXPECT_TRUE(alone.starts_with(text));
  EXPECT_TRUE(written(3) == alone);
}

TEST_F(Text, TheCacheHasTheDocumentedFormatAndIsMadeOnceForMany) {
  const auto file = folder.write("a.txt", "abcd");
  const auto fingerprint = [&] { return data::text({.path = file, .context = 2}).train->fingerprint(); };
  std::vector<std::future<std::uint64_t>> results(6);
  for (auto& result : results) result = std::async(std::launch::async, fingerprint);
  for (auto& result : results) EXPECT_EQ(result.get(), fingerprint());
  ASSERT_EQ(cached().size(), 1);
  const std::string entry = detail::read_file(cached()[0], 76);
  EXPECT_EQ(entry.substr(0, 12), "abcd\4\0\0\0\0\0\0\0"s);
  EXPECT_EQ(entry.substr(20, 16), "\1\0\0\0\0\0\0\0\2\0\0\0\0\0\0\0"s);
  EXPECT_EQ(entry.substr(44, 24), "TROUPTOK\3\0\0\0\1\0\0\0\4\0\0\0\0\0\0\0"s);
  fs::create_hard_link(cached()[0], folder.path() / "same");
  fingerprint();
  EXPECT_EQ(fs::hard_link_count(cached()[0]), 2);
}

TEST_F(Text, TheCacheIsItsOwnersAloneEvenIfItWasNot) {
  const Path old_entry = cache.write("troupe/tokens/0123456789abcdef.tokens", "secret");
  fs::permissions(old_entry, fs::perms(0644));
  fs::permissions(old_entry.parent_path(), fs::perms(0755));
  tokens(folder.write("a.txt", "one and all"));
  EXPECT_EQ(fs::status(old_entry.parent_path()).permissions(), fs::perms(0700));
  ASSERT_EQ(cached().size(), 2);
  for (const Path& entry : cached()) EXPECT_EQ(fs::status(entry).permissions(), fs::perms(0600));
}

TEST_F(Text, AChangeIsSeenEvenIfSizeAndTimeStay) {
  const auto file = folder.write("a.jsonl", R"({"text":"abcd","other":"wxyz"})");
  const auto train = [&](const std::string& field) {
    return data::text({.path = file, .context = 3, .field = field}).train;
  };
  const std::uint64_t before = train("text")->fingerprint();
  const auto time = fs::last_write_time(file);
  fs::last_write_time(folder.write("a.jsonl", R"({"text":"abce","other":"wxyz"})"), time);
  EXPECT_THAT(windows(*train("text")), ElementsAre("abc>bce"));
  EXPECT_THAT(windows(*train("other")), ElementsAre("wxy>xyz"));
  EXPECT_NE(train("text")->fingerprint(), before);
}

TEST_F(Text, ACacheThatIsDamagedOrCannotBeWrittenOnlyCostsTime) {
  const auto file = folder.write("a.txt", "the end");
  const Tokens expected = bpe.encode("the end");
  tokens(file);
  const fs::path entry = cached()[0];
  const std::string whole = detail::read_file(entry, 1000);
  const std::size_t token_bytes = 2 * expected.size();
  std::string first_format = whole.substr(0, token_bytes) + whole.substr(whole.size() - 32);
  first_format[token_bytes + 8] = 1;
  const std::string other_index = std::string(whole).replace(token_bytes + 8, 2, "??");
  for (const std::string& damaged :
       {""s, first_format, other_index, whole.substr(0, whole.size() - 1), whole.substr(2), "??" + whole.substr(2)}) {
    cache.write(entry, damaged);
    EXPECT_EQ(tokens(file), expected);
  }
  fs::rename(entry, entry.string() + ".incomplete");  // As a killed process leaves it.
  EXPECT_EQ(tokens(file), expected);
  EXPECT_THAT(cached(".incomplete"), testing::IsEmpty());
  variables.set("XDG_CACHE_HOME", file);
  EXPECT_EQ(tokens(file), expected);
}

TEST_F(Text, WhatHasNotBeenUsedForAMonthLeavesTheCache) {
  tokens(folder.write("a.txt", "one and all"));
  tokens(folder.write("b.txt", "two and all"));
  for (const fs::path& entry : cached()) fs::last_write_time(entry, fs::last_write_time(entry) - std::chrono::days(31));
  tokens(folder.path() / "a.txt");
  tokens(folder.write("c.txt", "three and all"));
  EXPECT_EQ(cached().size(), 2);
}

}  // namespace
}  // namespace troupe::test
