// Holding rows out by group and by time.

#include <fmt/format.h>

#include <set>

#include "tests/data/csv_fixture.hpp"

namespace troupe::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

class CsvSides : public CsvFixture {
 protected:
  /// In these tables the label is a row's number and a half.
  static std::vector<int> rows_in(const data::Dataset& samples) {
    std::vector<int> numbers;
    for (const auto& sample : matrix_of(samples)) numbers.push_back(static_cast<int>(sample.back()));
    return numbers;
  }

  static std::set<int> groups_in(const data::Dataset& samples, int groups) {
    std::set<int> found;
    for (const int row : rows_in(samples)) found.insert(row % groups);
    return found;
  }
};

TEST_F(CsvSides, NoGroupIsOnBothSidesWhateverItsSpellingAndTheOrderOfRows) {
  for (const int groups : {5, 50}) {
    const auto row = [&](int i) { return fmt::format("{}{},{}.25,{}.5", i < 100 ? "p" : "P", i % groups, i, i); };
    const data::Splits splits = read(table_of("patient,x,y", 200, row), "group = 'patient'\nvalid = 0.2");
    const std::set<int> held = groups_in(*splits.valid, groups);
    EXPECT_EQ(std::ssize(held), groups / 5);
    EXPECT_EQ(splits.valid->size(), 40);
    EXPECT_EQ(splits.train->size(), 160);
    EXPECT_EQ(splits.preparation->signature().input.size(), 1);
    EXPECT_THAT(splits.train->notes(),
                ElementsAre(fmt::format(R"(held out {} of the {} groups in "patient")", groups / 5, groups)));
    const std::string reversed = table_of("patient,x,y", 200, [&](int i) { return row(199 - i); });
    EXPECT_EQ(groups_in(*read(reversed, "group = 'patient'\nvalid = 0.2").valid, groups), held);
  }
}

TEST_F(CsvSides, GroupsAreTakenClassByClassAndEachClassKeepsOne) {
  const auto row = [](int i) {
    return fmt::format("g{},{}.25,{}", i / 4, i, i < 4 ? "lone" : i < 44 ? "few" : "many");
  };
  const data::Splits splits = read(table_of("g,x,y", 204, row), "group = 'g'\nvalid = 0.5");
  const std::vector<std::int64_t>& counts = splits.preparation->signature().class_counts;
  EXPECT_NEAR(counts.at(0), 20, 4);
  EXPECT_EQ(counts.at(1), 4);
  EXPECT_NEAR(counts.at(2), 80, 4);
  EXPECT_EQ(read("g,x,y\na,1.5,0.5\nb,2.5,1.5\n", "text = 'x'\ngroup = 'g'\nvalid = 0.99").train->size(), 1);
}

TEST_F(CsvSides, ACopyOfAHeldOutRowIsNotTrainedOnThoughItsGroupOrTimeIsAnother) {
  const auto row = [](int i) { return fmt::format("{},text {},{}.5", i / 10, i % 10 == 0 ? 0 : i, i); };
  for (const std::string key : {"group", "time"}) {
    const data::Splits splits = read(table_of("g,t,y", 100, row), "text = 't'\nvalid = 0.2\n" + key + " = 'g'");
    EXPECT_EQ(splits.valid->size(), 20);
    EXPECT_EQ(splits.train->size(), 72);
    EXPECT_THAT(groups_in(*splits.train, 10), testing::Not(Contains(0)));
    EXPECT_THAT(splits.train->notes(), Contains(HasSubstr("8 of 80 training samples are also in the validation")));
  }
}

TEST_F(CsvSides, TheGroupsOfAFileToEvaluateOnAreLeftOutOfTraining) {
  const std::string table = "g,x,y\nann,0.25,0.5\nbob,1.25,1.5\nann,2.25,2.5\ncy,3.25,3.5\n";
  folder.write("v.csv", "g,x,y\nAnn,7.25,7.5\ndi,8.25,8.5\n");
  const data::Splits splits = read(table, "group = 'g'\nvalid = 'v.csv'");
  EXPECT_THAT(rows_in(*splits.train), ElementsAre(1, 3));
  EXPECT_THAT(splits.train->notes(), ElementsAre(HasSubstr(R"(2 of 4 training rows have a "g" of the validation)")));
  folder.write("v.csv", "x,y\n7.25,7.5\n");
  EXPECT_THAT(fault(table, "group = 'g'\nvalid = 'v.csv'"), HasSubstr(R"(v.csv:1: there is no column "g")"));
}

TEST_F(CsvSides, TheLatestRowsAreHeldOutAndThoseOfOneTimeStayTogether) {
  const auto row = [](int i) { return fmt::format("{}/03/2024,{}.25,{}.5", 20 - (i / 5), i, i); };
  const data::Splits splits = read(table_of("day,x,y", 100, row), "time = 'day'\nvalid = 0.12");
  EXPECT_THAT(rows_in(*splits.valid), AllOf(testing::SizeIs(10), Each(testing::Lt(10))));
  EXPECT_EQ(splits.train->size(), 90);
  EXPECT_THAT(splits.train->notes(), ElementsAre(R"(held out the rows whose "day" is "19/03/2024" or later)"));
  EXPECT_THAT(splits.preparation->signature().numbers, ElementsAre(0, 1));
  const data::Splits without = read(table_of("day,x,y", 100, row), "time = 'day'\nvalid = 0.12\nignore = 'day'");
  EXPECT_EQ(rows_in(*without.valid), rows_in(*splits.valid));
  EXPECT_EQ(without.preparation->signature().input.size(), 1);
  EXPECT_THAT(read("year,x,y\n2021,1.5,a\n2022,2.5,b\n2023,3.5,c\n", "time = 'year'\nvalid = 0.3").train->notes(),
              Contains(HasSubstr(R"(no training row has, and that cannot be learnt: "c")")));
}

TEST_F(CsvSides, WhatCannotBeSplitSoIsRefusedWithItsPlaceAndCause) {
  const auto by = [&](const std::string& key, const std::string& first, const std::string& second) {
    return fault(fmt::format("k,x,y\n{},1.5,0.5\n{},2.5,1.5\n", first, second), key + " = 'k'\nvalid = 0.5");
  };
  EXPECT_THAT(by("group", "a", ""), HasSubstr(R"(t.csv:3: column "k" is empty, but with data.group each row needs)"));
  EXPECT_THAT(by("group", "a", "A"),
              HasSubstr(R"(t.csv:1: no group of column "k" can be held out, since there is only)"));
  EXPECT_THAT(by("time", "2024-01-01", "n/a"),
              HasSubstr(R"(t.csv:3: column "k" holds "n/a", but with data.time each)"));
  EXPECT_THAT(by("time", "7", "7"), HasSubstr("as it does in every row, so no rows are the latest"));
  EXPECT_THAT(by("time", "soon", "late"),
              HasSubstr(R"(t.csv:2: column "k" holds "soon", but data.time needs a column)"));
  const std::string table = "k,x,y\n1,1.5,a\n2,2.5,b\n";
  EXPECT_THAT(fault(table, "group = 'k'\nvalid = 0.5"), HasSubstr("each has all rows of some class"));
  EXPECT_THAT(fault(table, "group = 'y'"), HasSubstr(R"("y" is both the group and the label)"));
  EXPECT_THAT(fault(table, "time = 'k'\ngroup = 'x'"), HasSubstr("choose one of them"));
  EXPECT_THAT(fault(table, "time = 'k'\nvalid = 'v.csv'"), HasSubstr("expected a fraction, since data.time"));
}

}  // namespace
}  // namespace troupe::test
