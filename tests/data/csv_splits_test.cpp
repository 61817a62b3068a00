// What a table's score may not profit from, and what a model that is trained further keeps.

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "tests/data/csv_fixture.hpp"
#include "troupe/core/detail/edition.hpp"

namespace troupe::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

class CsvSplits : public CsvFixture {
 protected:
  void TearDown() override { detail::use_edition(detail::latest_edition); }

  /// Whether a column of 200 cells is an input, beside one of fractions.
  bool is_kept(const std::string& name, const std::function<std::string(int)>& cell,
               const std::string& keys = "") const {
    const auto row = [&](int i) { return fmt::format("{},{}.5,{}", cell(i), i * 37 % 101, i / 100); };
    return read(table_of(name + ",x,y", 200, row), keys).preparation->signature().input.size() > 1;
  }

  /// How many validation samples have the input of a training sample.
  static std::size_t leaks(const data::Splits& splits) {
    std::set<std::vector<float>> trained;
    for (const auto& row : matrix_of(*splits.train)) trained.emplace(row.begin(), row.end() - 1);
    return std::ranges::count_if(matrix_of(*splits.valid), [&](const std::vector<float>& row) {
      return trained.contains(std::vector(row.begin(), row.end() - 1));
    });
  }
};

TEST_F(CsvSplits, AColumnThatOnlyCountsRowsIsLeftOut) {
  const std::function<std::string(int)> counters[] = {
      [](int i) { return std::to_string(i + 1); },
      [](int i) { return std::to_string(90000 - (10 * i)); },
      [](int i) { return std::to_string(1000 + (3 * i) + (i * i % 3)); },
      [](int i) { return fmt::format("{:05}", i); },
      [](int i) { return fmt::format("{}.0", i); },
      [](int i) { return std::to_string(i * 77 % 200); },
      [](int i) { return std::to_string(i < 130 ? i : i - 130); },
      [](int i) { return std::to_string((i / 100 * 5000) + (i * 77 % 100)); }};
  for (const auto& counter : counters) EXPECT_FALSE(is_kept("n", counter)) << counter(1);
  const auto scattered = [](int i) { return std::to_string(i * 7919 % 100003); };
  for (const char* const name : {"Id", "PassengerId", "order_no", "#", "CUSTID", "customerid", "sample_code"})
    EXPECT_FALSE(is_kept(name, scattered)) << name;
  EXPECT_FALSE(is_kept("Count", counters[0]));
  EXPECT_FALSE(is_kept("order_id", [](int i) { return std::to_string(i / 3); }));
  EXPECT_TRUE(is_kept("store_id", [](int i) { return std::to_string(i / 40); }));
  EXPECT_TRUE(is_kept("Id", counters[0], "numeric = 'id'"));
  EXPECT_THAT(fault(table_of("n,y", 40, [](int i) { return fmt::format("{},{}", i, i / 20); })),
              HasSubstr("data.numeric"));
}

TEST_F(CsvSplits, AMeasureIsKeptThoughItIsSortedOrNeverRecurs) {
  EXPECT_TRUE(is_kept("revenue_per_customer", [](int i) { return std::to_string(i * 7919 % 100003); }));
  EXPECT_TRUE(is_kept("paid", [](int i) { return std::to_string(i * 7919 % 100003); }));
  EXPECT_TRUE(is_kept("n", [](int i) { return std::to_string(i * 2 / 3); }));
  EXPECT_TRUE(is_kept("n", [](int i) { return std::to_string(i % 24); }));
  EXPECT_TRUE(is_kept("n", [](int i) { return fmt::format("{}.25", i); }));
  EXPECT_TRUE(is_kept("store_id", [](int i) { return std::to_string(i % 20); }));
  EXPECT_TRUE(is_kept("year", [](int i) { return std::to_string(1820 + i); }));
  EXPECT_EQ(read(table_of("n,y", 100, [](int i) { return fmt::format("{},{}.5", i, i * i); })).train->size(), 100);
}

TEST_F(CsvSplits, CopiesStayOnOneSideWhateverTheirIdsLetterCaseAndSpacing) {
  const auto row = [](int i) {
    return fmt::format("{0},u{0},{1}.5,{2},{3}", i, i % 50, i < 100 ? "Le Mans" : "LE  MANS", i % 2);
  };
  const data::Splits table = read(table_of("id,name,x,town,y", 200, row), "valid = 0.2");
  EXPECT_EQ(table.valid->size(), 40);
  EXPECT_EQ(leaks(table), 0);

  const auto text = [](int i) { return fmt::format("{}{}!,{}", i < 100 ? "order " : " ORDER  ", i % 50, i % 2); };
  const data::Splits texts = read(table_of("text,y", 200, text), "text = 'text'\nvalid = 0.2");
  EXPECT_EQ(texts.valid->size(), 40);
  EXPECT_EQ(leaks(texts), 0);
}

TEST_F(CsvSplits, RowsThatDifferOnlyInATimestampAreCopiesUnlessTheLabelChangesWithIt) {
  const auto records_on_both_sides = [&](double drift) {
    const auto row = [&](int i) {
      return fmt::format("2024-01-01 {:02}:{:02},{}.5,{}", i / 60, i % 60, i % 50, (i % 50) + 0.25 + (drift * i));
    };
    const data::Splits splits = read(table_of("at,x,y", 200, row), "valid = 0.2");
    std::set<float> trained;
    for (const auto& sample : matrix_of(*splits.train)) trained.insert(sample[1]);
    return std::ranges::count_if(matrix_of(*splits.valid), [&](const auto& one) { return trained.contains(one[1]); });
  };
  EXPECT_EQ(records_on_both_sides(0), 0);
  EXPECT_GT(records_on_both_sides(0.001), 30);
}

TEST_F(CsvSplits, WhereFewRowsArePossibleTheyMayRecurOnBothSides) {
  const auto row = [](int i) { return fmt::format("a{},b{},{},{}", i % 4, i % 5, i % 7, i % 2); };
  const data::Splits splits = read(table_of("a,b,c,y", 1400, row), "valid = 0.1");
  EXPECT_EQ(leaks(splits), 140);
  folder.write("v.csv", table_of("a,b,c,y", 100, row));
  EXPECT_EQ(read_file("t.csv", "valid = 'v.csv'").train->size(), 1400);
  EXPECT_THAT(fault_of([&] { read_file("t.csv", "valid = 't.csv'"); }), HasSubstr("never trained on"));
}

TEST_F(CsvSplits, PeopleOfOneAgeOrBuildAreNoCopies) {
  const auto trained = [&](const std::string& header, const std::function<std::string(int)>& row) {
    folder.write("v.csv", table_of(header, 300, row));
    return read(table_of(header, 3000, row), "valid = 'v.csv'").train->size();
  };
  EXPECT_EQ(trained("age,y", [](int i) { return fmt::format("{},{}.5", 18 + (i % 63), i); }), 3000);
  // The oldest are all of one sex.
  EXPECT_EQ(trained("age,sex,y", [](int i) { return fmt::format("{},{},{}.5", i % 63, i % 63 > 59 ? 0 : i % 2, i); }),
            3000);
  // 20 by 21 builds are usual, and 50 people have a height and a weight of their own.
  const auto build = [](int i) {
    return i < 50 ? fmt::format("{0},{0},{1}.5", 200 + i, i)
                  : fmt::format("{},{},{}.5", 160 + (i % 20), 60 + (i % 21), i);
  };
  EXPECT_EQ(trained("height,weight,y", build), 3000);
}

TEST_F(CsvSplits, NothingIsLearntFromRowsThatTheValidationFileHasToo) {
  folder.write("v.csv", "y,x\np,1000.0\nq,5\n");
  const data::Splits splits = read("id,x,y\n1,1,p\n2,1000,p\n3,3,q\n", "valid = 'v.csv'");
  EXPECT_EQ(matrix_of(*splits.train), (Matrix{{-1, 0}, {1, 1}}));
  EXPECT_EQ(splits.valid->size(), 2);
  EXPECT_THAT(splits.train->notes(), ElementsAre(StartsWith("1 of 3 training samples")));
  EXPECT_THAT(fault("x,y\n1,p\n3,q\n", "valid = 't.csv'"), HasSubstr("never trained on"));
  EXPECT_THAT(fault("text,y\na,p\nb,q\n", "text = 'text'\nvalid = 't.csv'"), HasSubstr("never trained on"));
}

TEST_F(CsvSplits, EachClassKeepsARowToTrainOnWithOrWithoutAnEarlierModel) {
  const data::Splits first =
      read(table_of("x,y", 60, [](int i) { return fmt::format("{}.5,k{}", i, i / 2); }), "valid = 0.3");
  std::set<float> trained;
  for (const auto& row : matrix_of(*first.train)) trained.insert(row.back());
  EXPECT_EQ(trained.size(), 30);
  EXPECT_EQ(first.valid->size(), 18);
  EXPECT_EQ(matrix_of(*read_file("t.csv", "valid = 0.3", first.preparation.get()).valid), matrix_of(*first.valid));
}

TEST_F(CsvSplits, AModelThatIsTrainedFurtherKeepsItsPreparationAndTheNumbersOfItsClasses) {
  const auto first = read("x,y\n1,a\n1,b\n3,c\n3,c\n").preparation;
  const auto further = [&](std::string_view table, const std::string& keys = "") {
    folder.write("t.csv", table);
    return read_file("t.csv", keys, first.get());
  };
  const data::Splits same = further("more,x,y\n1,10,c\n2,20,c\n");
  EXPECT_EQ(matrix_of(*same.train), (Matrix{{8, 2}, {18, 2}}));
  EXPECT_EQ(same.preparation->to_json(), first->to_json());
  EXPECT_THAT(same.preparation->summary(), HasSubstr(R"(no inputs of model.from: "more")"));

  const std::string renamed = "x,y\n1,z\n3,b\n";
  EXPECT_THAT(fault_of([&] { further(renamed); }),
              AllOf(StartsWith(R"(t.csv:2: column "y" holds "z", which is not a class of model.from)"),
                    HasSubstr("model.new")));
  const data::Splits anew = further(renamed, "[model]\nnew = ['head']");
  EXPECT_THAT(anew.preparation->signature().classes, ElementsAre("b", "z"));
  EXPECT_EQ(matrix_of(*anew.train), (Matrix{{-1, 1}, {1, 0}}));
  EXPECT_THAT(further("x,y\n1,u\n3,v\n").preparation->signature().classes, ElementsAre("u", "v"));
  EXPECT_THAT(fault_of([&] { further(renamed, "text = 'x'"); }), HasSubstr("model.from"));
}

TEST_F(CsvSplits, TheFirstEditionReadsATableAsItAlwaysHas) {
  detail::use_edition(1);
  const auto row = [](int i) {
    return fmt::format("c{},{},2024-0{},{}kg,{}", i / 2, i, 1 + (i % 2), i % 3, 1000 + (i % 30 * 7));
  };
  const data::Splits splits = read(table_of("c,id,month,weight,y", 2400, row) + "Total (all),1,,,1000\n");
  EXPECT_EQ(splits.train->size(), 2401);
  EXPECT_EQ(splits.classes, 0);
  EXPECT_EQ(splits.preparation->signature().input.shape, Shape{1000 + 1 + 3 + 4});
  EXPECT_THAT(splits.preparation->to_json(), HasSubstr(R"("format":1)"));
  EXPECT_EQ(read("x,y\n1,0420\n2,420\n3,7\n", "task = 'classification'\nvalid = 't.csv'").classes, 2);
  std::string text;
  for (int i = 0; i < 100; ++i) text += "a ";
  EXPECT_EQ(read("text,y\n" + text + ",p\na,q\n", "text = 'text'").preparation->signature().input.size(), 64);
}

}  // namespace
}  // namespace troupe::test
