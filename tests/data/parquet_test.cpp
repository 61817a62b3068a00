#include "tests/data/conversation_fixture.hpp"
#include "tests/data/csv_fixture.hpp"
#include "tests/data/parquet_files.hpp"
#include "tests/data/text_fixture.hpp"
#include "troupe/core/detail/file.hpp"
#include "troupe/data/detail/text/corpus.hpp"

namespace troupe::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

using ParquetChat = ConversationFiles;
using ParquetText = Text;
using ParquetTable = CsvFixture;

TEST_F(ParquetChat, ListsOfStructsLoseTheFieldsThatAreNull) {
  for (const char* const name : {"chat", "chat-json"}) {
    EXPECT_THAT(spelt(read_job(job(parquet_file(name), ""))),
                ElementsAre("^u:caf\u00E9$^a:<a\nb$>", R"(^u:q$^a:<{"name": "f", "arguments": {"z": 1}}$>)",
                            R"(^u:r$^a:<{"name": "f", "arguments": {"a": "x"}}$>)"));
  }
  EXPECT_THAT(spelt(read_job(job(parquet_file("pairs"), pairs))),
              ElementsAre("^u:q$^a:<chosen$>", "^u:q$^a:<rejected$>"));
}

TEST_F(ParquetChat, AFaultIsToldWithItsRow) {
  EXPECT_THAT(refusal([&] { read_job(job(parquet_file("wrong-role"), "")); }),
              HasSubstr(R"(wrong-role.parquet: row 3: a message has the role "bot")"));
  EXPECT_THAT(refusal([&] { read_job(job(parquet_file("text"), "")); }), HasSubstr(R"(has the fields ["id", "Text"])"));
}

TEST_F(ParquetChat, AFileIsKnownByItsBytesAndRefusedIfItIsNotWhole) {
  const std::string bytes = detail::read_file(parquet_file("chat"), 1 << 20);
  EXPECT_EQ(spelt(read(bytes, "", "download")).size(), 3);
  EXPECT_THAT(fault(bytes.substr(0, bytes.size() - 9), "", "c.parquet"), HasSubstr("damaged or cut off"));
  EXPECT_THAT(fault(exchange("q", "a"), "", "c.parquet"), HasSubstr("c.parquet: is not Parquet"));
  EXPECT_THAT(fault("version https://git-lfs.github.com/spec/v1\n", "", "c.parquet"), HasSubstr("Git LFS pointer"));
}

TEST_F(ParquetText, EachRowOfAColumnIsADocument) {
  const auto samples = data::text({.path = parquet_file("text"), .context = 2}).train;
  EXPECT_EQ(text_in(*samples), "one\n\ntw\u00F6");
  EXPECT_THAT(samples->notes(), Contains("skipped 2 empty documents"));
}

TEST_F(ParquetText, AColumnThatIsMissingOrNoTextIsRefused) {
  const auto with = [](const std::string& field) {
    return refusal([&] { data::text({.path = parquet_file("text"), .context = 2, .field = field}); });
  };
  EXPECT_THAT(with("body"), HasSubstr(R"(there is no column "body" among ["id", "Text"])"));
  EXPECT_THAT(with("id"), HasSubstr(R"(text.parquet: row 1: the column "id" holds 1, expected a string)"));
}

TEST_F(ParquetText, AFileThatUnpacksPastTheLimitIsRefused) {
  const auto pass = [](std::string_view /*piece*/, const Path& /*file*/) {};
  EXPECT_THAT(refusal([&] { detail::Corpus(parquet_file("bomb"), "text").read(pass, [] {}); }),
              HasSubstr("bomb.parquet: unpacks to more than the limit of 1000 times its size"));
}

TEST_F(ParquetTable, GivesTheSamplesOfTheSameTableInCsv) {
  const data::Splits plain = read(
      "small,real,price,flag,town,day,time,y\n"
      "1,0.1,1.50,TRUE,\"a,\n\"\"b\"\"\",2024-01-28,2024-01-31 09:30:00+00:00,no\n"
      "-2,1.234,2.25,FALSE,c,2024-02-28,2024-01-31 03:30:00+00:00,yes\n"
      ",,0.00,TRUE,\"a,\n\"\"b\"\"\",2024-05-28,2024-01-31 23:30:00+00:00,no\n"
      "1,1e-7,9.99,FALSE,c,2024-03-28,2024-01-31 04:30:00+00:00,yes\n");
  const data::Splits splits = read_file(parquet_file("table"));
  EXPECT_EQ(splits.preparation->to_json(), plain.preparation->to_json());
  EXPECT_EQ(matrix_of(*splits.train), matrix_of(*plain.train));
  EXPECT_THAT(splits.train->notes(), Contains(R"(left out, since they hold lists or structs: "vector")"));

  const data::Questions questions = plain.preparation->unlabelled(parquet_file("table"));
  EXPECT_EQ(questions.heading, "row");
  EXPECT_THAT(questions.names, ElementsAre("1", "2", "3", "4"));
}

TEST_F(ParquetTable, AFaultIsToldWithItsRow) {
  const auto with = [](const std::string& label) {
    return refusal([&] { data::csv({.path = parquet_file("table"), .label = label}); });
  };
  EXPECT_THAT(with("small"), HasSubstr(R"(table.parquet: row 3: column "small" is empty)"));
  EXPECT_THAT(with("vector"), HasSubstr(R"(column "vector" holds lists or structs)"));
  EXPECT_THAT(with("prize"), HasSubstr(R"(table.parquet: there is no column "prize"; did you mean "price"?)"));
}

}  // namespace
}  // namespace troupe::test
