// How conversations are held out, cut and packed into rows.

#include <numeric>
#include <set>

#include "tests/data/conversation_fixture.hpp"
#include "troupe/core/detail/hash.hpp"
#include "troupe/data/detail/earlier_run.hpp"

namespace troupe::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

class ConversationRows : public ConversationFiles {
 protected:
  using Numbers = std::vector<std::int32_t>;

  static Numbers numbers_of(const HostTensor& tensor, std::int64_t field = 0) {
    const std::int64_t context = tensor.type().shape.back();
    const auto part = tensor.values<std::int32_t>().subspan(field * context, context);
    return {part.begin(), part.end()};
  }

  static std::int64_t most_targets_in(const data::Dataset& rows) {
    std::int64_t most = 0;
    for (std::int64_t i = 0; i < rows.size(); ++i) {
      most = std::max(most, std::ranges::count_if(numbers_of(rows.sample(i).target), [](int id) { return id >= 0; }));
    }
    return most;
  }

  /// Each has a prompt of its own, and from 10 to 59 tokens more than that.
  static std::string numbered(int first, int end) {
    std::string lines;
    for (int i = first; i < end; ++i) lines += exchange(std::to_string(i), std::string(2 + (i * 37 % 50), 'x'));
    return lines;
  }

  std::int64_t default_context(const std::string& lines, const std::string& keys = "", std::int64_t longest = 8192) {
    const Config config = job(folder.write("c.jsonl", lines), keys);
    const std::int64_t context = read_job(config, longest).preparation->signature().input.shape.back();
    EXPECT_EQ(config.entries().at("data.context"), std::to_string(context));
    return context;
  }
};

TEST_F(ConversationRows, ARowHoldsTokensPositionsAndSequencesWithTheNextTrainedTokenAsTarget) {
  const data::Splits splits = read(exchange("q", "cd") + exchange("p", "b"), "context = 23");
  ASSERT_EQ(splits.train->size(), 1);
  const auto [input, target] = splits.train->sample(0);
  ASSERT_EQ(input.type(), splits.preparation->signature().input);
  const std::string text = std::string("^u:q$^a:cd$^u:p$^a:b$") + '\0' + '\0';
  EXPECT_EQ(numbers_of(input, detail::PackedRow::tokens), Numbers(text.begin(), text.end()));
  EXPECT_EQ(numbers_of(input, detail::PackedRow::positions),
            Numbers({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 0}));
  EXPECT_EQ(numbers_of(input, detail::PackedRow::sequences),
            Numbers({0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0}));
  constexpr int o = -100;
  EXPECT_EQ(numbers_of(target),
            Numbers({o, o, o, o, o, o, o, 'c', 'd', '$', o, o, o, o, o, o, o, o, 'b', '$', o, o, o}));
  EXPECT_EQ(splits.preparation->signature().most_targets, 5);
  EXPECT_EQ(splits.preparation->describe(input), R"("^u:q$^a:cd$^u:p$^a:b$")");
  EXPECT_THAT(splits.train->notes(),
              ElementsAre("2 conversations with 21 tokens, 5 of them trained, in 1 row of 23 with 8.7% padding",
                          HasSubstr("makes few steps")));
}

TEST_F(ConversationRows, PackingPlacesEachItemOnceAndWastesLittle) {
  std::vector<std::int64_t> sizes(5000);
  for (std::size_t i = 0; i < sizes.size(); ++i) sizes[i] = 20 + (detail::derive(1, i) % 400);
  const detail::Packing packing = detail::pack_best_fit(sizes, 512);
  EXPECT_EQ(packing.items.size(), sizes.size());
  EXPECT_EQ(std::set(packing.items.begin(), packing.items.end()).size(), sizes.size());
  for (std::int64_t row = 0; row < packing.rows(); ++row) {
    std::int64_t filled = 0;
    for (const std::int64_t item : packing.row(row)) filled += sizes[item];
    ASSERT_LE(filled, 512);
  }
  EXPECT_GT(std::reduce(sizes.begin(), sizes.end()), 0.97 * 512 * packing.rows());
}

TEST_F(ConversationRows, NeighboursInASortedFileDoNotShareRows) {
  const detail::Packing packing = detail::pack_best_fit(std::vector<std::int64_t>(1000, 1), 20);
  for (std::int64_t row = 0; row < packing.rows(); ++row) {
    const auto [first, last] = std::ranges::minmax(packing.row(row));
    EXPECT_GT(last - first, 500);
  }
}

TEST_F(ConversationRows, WithoutPackingEachHasARowInFileOrder) {
  const auto rows = read(numbered(0, 10), "pack = false").train;
  ASSERT_EQ(rows->size(), 10);
  for (int i = 0; i < 10; ++i) EXPECT_EQ(numbers_of(rows->sample(i).input)[3], '0' + i);
}

TEST_F(ConversationRows, APairSharesARowWithAtMost31Others) {
  std::string lines;
  for (int i = 0; i < 40; ++i) lines += R"({"prompt": "q", "chosen": "y", "rejected": "n"})" + std::string("\n");
  const auto rows = read(lines, pairs + std::string("context = 1024")).train;
  ASSERT_EQ(rows->size(), 2);
  const HostTensor input = rows->sample(0).input;
  const Numbers sequences = numbers_of(input, detail::PackedRow::sequences);
  EXPECT_EQ(std::ranges::max(sequences), (2 * detail::most_pairs_in_a_row) - 1);
  for (int sequence = 0; sequence < 64; ++sequence) {  // Of 10 tokens each.
    EXPECT_EQ(sequences[(10 * sequence) + 8], sequence);
    EXPECT_EQ(numbers_of(input)[(10 * sequence) + 8], sequence % 2 == 0 ? 'y' : 'n');
  }
}

TEST_F(ConversationRows, TheDefaultContextIsWhatTheDataNeedsWithinTheModels) {
  EXPECT_EQ(default_context(exchange("q", "a")), 64);
  EXPECT_EQ(default_context(numbered(0, 100)), 512);
  EXPECT_EQ(default_context(numbered(0, 100), "pack = false"), 64);
  EXPECT_EQ(default_context(numbered(0, 100), "", 100), 100);
  EXPECT_EQ(default_context(exchange("q", std::string(600, 'a'))), 640);
  EXPECT_EQ(default_context(exchange("q", "a") + exchange("q", std::string(4080, 'a'))), 4096);
  EXPECT_EQ(default_context(exchange("q", "a") + exchange("q", std::string(5000, 'a'))), 64) << "it is left out";
  EXPECT_THAT(fault(exchange("q", "a"), "context = 9000"), HasSubstr("at most model.context, which is 8192"));
}

TEST_F(ConversationRows, OneThatIsTooLongLosesWholeTurnsOrIsLeftOut) {
  const std::string lines = R"({"history": [["1", "2"]], "instruction": "3", "output": "456"})" + std::string("\n") +
                            exchange("q", "a long answer") + exchange("q", "a");
  const data::Splits splits = read(lines, "context = 21");
  EXPECT_THAT(spelt(splits), ElementsAre("^u:1$^a:<2$>", "^u:q$^a:<a$>"));
  EXPECT_THAT(splits.train->notes(),
              ElementsAre(HasSubstr("2 conversations with 20 tokens, 4 of them trained"), HasSubstr("makes few steps"),
                          "too long for data.context, and cut after the last answer that fits: 1 conversation of up to "
                          "22 tokens, the first at c.jsonl:1",
                          "too long for data.context, and left out: 1 conversation of up to 22 tokens, the first at "
                          "c.jsonl:2"));
  EXPECT_EQ(spelt(read(lines, "context = 22")).size(), 3);
  EXPECT_THAT(fault(lines, "context = 9"), HasSubstr("no conversation fits into 9 tokens; the longest has 22"));
  EXPECT_THAT(fault(R"({"prompt": "q", "chosen": "y", "rejected": "n"})", pairs + std::string("context = 19")),
              HasSubstr("no pair fits into 19 tokens"));
}

TEST_F(ConversationRows, AFractionIsHeldOutWithAllAnswersToItsPromptsWhateverTheRows) {
  std::string lines = numbered(0, 100);
  for (int i = 0; i < 100; ++i) lines += exchange(std::to_string(i), "another");
  const data::Splits splits = read(lines, "valid = 0.2");
  const Lines held = spelt(*splits.valid);
  EXPECT_EQ(held.size(), 40);
  EXPECT_EQ(spelt(splits).size(), 160);
  for (const std::string& line : held) {
    EXPECT_THAT(spelt(splits), testing::Not(Contains(testing::StartsWith(line.substr(0, line.find('<'))))));
  }
  EXPECT_EQ(spelt(*read(lines, "valid = 0.2\npack = false\ncontext = 99").valid), held);
  EXPECT_THAT(fault(exchange("q", "a") + exchange("q", "b"), "valid = 0.5"), HasSubstr("it has only one prompt"));
}

TEST_F(ConversationRows, CopiesOfAValidationFileAreNotTrainedOn) {
  folder.write("v.jsonl", numbered(8, 12) + exchange("long", std::string(600, 'x')));
  const data::Splits splits = read(numbered(0, 10), "valid = 'v.jsonl'");
  EXPECT_EQ(spelt(splits).size(), 8);
  EXPECT_EQ(spelt(*splits.valid).size(), 5);
  EXPECT_EQ(splits.preparation->signature().most_targets, most_targets_in(*splits.valid));
}

TEST_F(ConversationRows, WhatAnEarlierRunHasTrainedOnIsNotHeldOut) {
  const Config first = job(folder.write("first.jsonl", numbered(0, 50)), "");
  const std::uint64_t fingerprint = detail::derive(read_job(first).train->fingerprint(), 0);
  folder.write("run/run.json", fmt::format(R"({{"data": {}}})", fingerprint));
  folder.write("run/job.toml", "edition = 2\n" + first.to_toml());
  const auto go_on = [&](const std::string& lines) {
    return refusal([&] {
      detail::read_after_run(folder.path() / "run", job(folder.write("next.jsonl", lines), "valid = 0.2"),
                             [&](const Config& keys) { return detail::read_chat(keys, format, 512); });
    });
  };
  EXPECT_EQ(go_on(numbered(50, 100)), "(accepted)");
  EXPECT_THAT(go_on(numbered(10, 60)), HasSubstr("was trained on some that this fraction holds out"));
}

TEST_F(ConversationRows, TheFingerprintCoversEveryTokenAndTheRows) {
  const auto of = [&](const std::string& last, const std::string& keys = "") {
    return read(numbered(0, 200) + last, keys).train->fingerprint();
  };
  const std::uint64_t usual = of(exchange("q", "a"));
  EXPECT_EQ(of("\n\n" + exchange("q", "a")), usual);
  EXPECT_NE(of(exchange("q", "b")), usual);
  EXPECT_NE(of(exchange("q", "a"), "pack = false\ncontext = 512"), usual);
}

TEST_F(ConversationRows, ASavedPreparationReadsNewDataAlike) {
  const data::Splits splits = read(numbered(0, 50));
  const std::string json = splits.preparation->to_json();
  const auto saved = detail::chat_preparation(json, "saved");
  EXPECT_EQ(saved->to_json(), json);
  EXPECT_EQ(detail::chat_format_of(*saved)->template_text(), format.template_text());
  EXPECT_EQ(saved->signature().most_targets, 0);
  EXPECT_EQ(saved->labelled(folder.path() / "c.jsonl")->fingerprint(), splits.train->fingerprint());
  EXPECT_THAT(refusal([] { detail::chat_preparation(R"({"kind": "chat", "format": 1})", "saved"); }),
              HasSubstr("saved: is damaged"));
}

TEST_F(ConversationRows, ALargeFileIsTokenisedOnceAndAgainIfItsEntryIsDamaged) {
  const std::uint64_t uncached = read(numbered(0, 50)).train->fingerprint();
  EXPECT_TRUE(std::filesystem::is_empty(cache.path()));
  const std::string large = numbered(0, 50) + std::string(detail::ChatCorpus::largest_uncached, ' ');
  EXPECT_EQ(read(large).train->fingerprint(), uncached);

  std::vector<std::filesystem::path> entries(std::filesystem::directory_iterator(cache.path() / "troupe/tokens"), {});
  std::erase_if(entries, [](const auto& file) { return file.extension() != ".tokens"; });
  ASSERT_EQ(entries.size(), 1);
  const std::filesystem::path link = folder.path() / "link";  // It stays with the file that is there now.
  std::filesystem::create_hard_link(entries[0], link);
  EXPECT_EQ(read(large).train->fingerprint(), uncached);
  EXPECT_TRUE(std::filesystem::equivalent(entries[0], link));

  std::fstream(entries[0], std::ios::in | std::ios::out) << "damage";
  EXPECT_EQ(read(large).train->fingerprint(), uncached);
  EXPECT_FALSE(std::filesystem::equivalent(entries[0], link));
}

}  // namespace
}  // namespace troupe::test
