// A large file comes in parts, which together are what the whole file gives.

#include <fmt/format.h>

#include "tests/data/csv_fixture.hpp"

namespace troupe::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class CsvStream : public CsvFixture {
 protected:
  static constexpr int many = 9000;  // With `filler`, over three megabytes.

  struct Streamed {
    Matrix samples;
    std::vector<std::string> names;
    std::vector<std::string> kept;
    std::vector<std::string> notes;
    std::vector<double> progress;
  };

  void stream(const data::Splits& splits, const std::filesystem::path& file, const std::vector<std::string>& keep) {
    splits.preparation->stream_unlabelled(file, keep, [&](const data::Questions& part) {
      std::ranges::copy(matrix_of(*part.samples), std::back_inserter(all.samples));
      std::ranges::copy(part.names, std::back_inserter(all.names));
      std::ranges::copy(part.samples->notes(), std::back_inserter(all.notes));
      if (!keep.empty()) std::ranges::copy(part.kept.at(0), std::back_inserter(all.kept));
      all.progress.push_back(part.progress.value());
    });
  }

  void expect_as_whole(const data::Splits& splits, std::string_view content, const char* name = "new.csv") {
    const std::filesystem::path file = folder.write(name, content);
    const data::Questions whole = splits.preparation->unlabelled(file);
    all = {};
    stream(splits, file, {});
    EXPECT_EQ(all.samples.size(), many);
    EXPECT_TRUE(all.samples == matrix_of(*whole.samples));
    EXPECT_TRUE(all.names == whole.names);
    EXPECT_EQ(all.notes, whole.samples->notes());
    EXPECT_GE(all.progress.size(), 2);
    EXPECT_TRUE(std::ranges::is_sorted(all.progress));
    EXPECT_EQ(all.progress.back(), 1);
  }

  data::Splits numbers() const { return read("x,y\n1.5,a\n2.5,b\n"); }

  const std::string filler = std::string(400, 'w');
  Streamed all;
};

TEST_F(CsvStream, TitlesQuotedLineBreaksSubtotalsAndFootersAreTreatedAsInASmallFile) {
  const auto row = [&](int i) {
    return fmt::format("r{},{},\"{}\n\"\"\",{}", i, i % 7 == 0 ? "" : "2", filler, i % 7 == 6 ? "\nSubtotal,12,," : "");
  };
  expect_as_whole(numbers(), "Report\n\n" + table_of("id,x,note", many, row) + "Count,9000\n");
  EXPECT_THAT(all.notes, ElementsAre(HasSubstr("footer"), HasSubstr("subtotals"), HasSubstr("above the header"),
                                     R"(missing values: 1286 in "x")"));
  expect_as_whole(numbers(), table_of("note,x", many, [&](int) { return filler + ",3"; }) + ",27000\n");
}

TEST_F(CsvStream, WhatOnlyTheLastRowShowsOfMarksAndDatesHoldsForTheFirst) {
  const auto amount = [&](int i) { return fmt::format("{};{}", i + 1 < many ? "1.250" : "2,5", filler); };
  expect_as_whole(numbers(), table_of("x;note", many, amount));
  EXPECT_EQ(all.samples[0][0], (1250 - 2) / 0.5);

  const data::Splits day_first = read("x,y\n31/01/2024,a\n02/02/2024,b\n");
  const auto date = [&](int i) { return fmt::format("{},{}", i + 1 < many ? "02/01/2024" : "02/13/2024", filler); };
  expect_as_whole(day_first, table_of("x,note", many, date));
  EXPECT_EQ(all.samples[0][0], 0);  // The first of February.
}

TEST_F(CsvStream, TextsOnLinesOfTheirOwnKeepTheirLineNumbers) {
  const auto line = [&](int i) {
    return fmt::format("a{}{}b{}", std::string(400, ' '), i % 2 == 0 ? "b " : "", i % 5 == 0 ? "\n" : "");
  };
  expect_as_whole(read("t,y\na a,k\nb b,l\n", "text = 't'", 2), table_of("", many, line), "new.txt");
  EXPECT_THAT(all.notes, ElementsAre("4500 of 9000 texts are longer than model.context, and are cut to 2 tokens"));
}

TEST_F(CsvStream, ALateFaultHasItsLineAndComesAfterTheFirstParts) {
  const auto row = [&](int i) { return fmt::format("{},{},{:05}", i + 1 < many ? "1" : "one", filler, i); };
  const std::filesystem::path file = folder.write("new.csv", table_of("x,note,Id", many, row));
  EXPECT_THAT(fault_of([&] { stream(numbers(), file, {"id"}); }), HasSubstr(R"(new.csv:9001: column "x" holds "one")"));
  ASSERT_GT(all.kept.size(), 1000);
  EXPECT_EQ(all.kept[1000], "01000");
  EXPECT_THAT(fault_of([&] { stream(numbers(), file, {"nose"}); }), HasSubstr(R"(did you mean "note"?)"));
}

}  // namespace
}  // namespace troupe::test
