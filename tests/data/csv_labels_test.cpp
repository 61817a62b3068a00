// Several labels at once, numbers as the labels of texts, and weights.

#include <fmt/format.h>

#include "tests/data/csv_fixture.hpp"

namespace troupe::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class CsvLabels : public CsvFixture {
 protected:
  static Matrix targets_of(const data::Dataset& samples) {
    Matrix rows = matrix_of(samples);
    for (auto& row : rows) row.erase(row.begin(), row.begin() + samples.sample(0).input.type().size());
    return rows;
  }

  Matrix targets(std::string_view table, const std::string& keys) const { return targets_of(*read(table, keys).train); }

  /// As `eval --data` reads a file, with only what the run has saved.
  std::shared_ptr<const data::Dataset> later(const data::Splits& splits, std::string_view table) const {
    return detail::csv_preparation(splits.preparation->to_json(), "saved")->labelled(folder.write("new.csv", table));
  }
};

TEST_F(CsvLabels, ColumnsOfYesAndNoAreSeveralLabelsHoweverTheyAreSpelt) {
  label = "['Sweet', 'cold']";
  const Matrix expected{{1, 0}, {0, 1}, {1, 1}, {0, 0}};
  const data::Splits splits = read("x,cold,sweet\n1.5,0,1\n2.5,1,0\n3.5,1,1\n4.5,0,0\n");
  const data::Signature& signature = splits.preparation->signature();
  EXPECT_EQ(targets_of(*splits.train), expected);
  EXPECT_TRUE(signature.multi_label);
  EXPECT_EQ(signature.input.size(), 1);
  EXPECT_THAT(signature.classes, ElementsAre("sweet", "cold"));
  EXPECT_THAT(signature.class_counts, ElementsAre(2, 2));
  EXPECT_EQ(targets("x,cold,sweet\n1.5,No,TRUE\n2.5,yes,false\n3.5,Y,1.0\n4.5,n,0.0\n", ""), expected);
  EXPECT_EQ(targets_of(*later(splits, "sweet,x,cold\nx,1.5,\n,2.5,X\nx,3.5,x\n,4.5,\n")), expected);
  EXPECT_THAT(fault("x,cold,sweet\n1.5,0,1\n2.5,,2\n3.5,1,1\n"),
              AllOf(HasSubstr(R"(t.csv:3: column "cold" is empty, but each row needs a label)"),
                    HasSubstr(R"(t.csv:3: column "sweet" holds "2", expected 1 or 0, yes or no)")));
  EXPECT_THAT(fault("x,cold,sweet\n1.5,0,1\n2.5,1,1\n", "task = 'regression'"), HasSubstr("data.task is"));
  label = "['cold', 'COLD']";
  EXPECT_THAT(fault("x,cold\n1.5,0\n2.5,1\n"), HasSubstr(R"(t.csv:1: "COLD" is named twice as the label)"));
}

TEST_F(CsvLabels, NamesWithASeparatorAreSeveralLabelsAsPeopleAndPandasWriteThem) {
  const Matrix expected{{1, 0, 1}, {0, 1, 0}, {0, 0, 0}, {1, 1, 0}};
  const data::Splits splits = read("x,y\n1.5,ui|bug\n2.5,docs\n3.5,\n4.5,bug | docs|bug|\n", "label_separator = '|'");
  EXPECT_EQ(targets_of(*splits.train), expected);
  EXPECT_THAT(splits.preparation->signature().classes, ElementsAre("bug", "docs", "ui"));
  EXPECT_EQ(targets("x;y\n1.5;['ui', 'bug']\n2.5;['docs']\n3.5;[]\n4.5;{bug,docs}\n", "label_separator = ','"),
            expected);
  EXPECT_EQ(targets("x,y\n1.5,7 1\n2.5,3\n3.5,\n4.5,1  3\n", "label_separator = ' '"), expected);
  EXPECT_THAT(
      read("x;y\n1.5;['a, b', \"it's\"]\n2.5;[c],[d]\n", "label_separator = ','").preparation->signature().classes,
      ElementsAre("[c]", "[d]", "a, b", "it's"));
  EXPECT_EQ(targets_of(*later(splits, "x,y\n1,UI|docs\n")), (Matrix{{0, 1, 1}}));
  EXPECT_EQ(
      fault_of([&] { later(splits, "x,y\n1,ui|dogs\n"); }),
      R"(new.csv:2: column "y" holds "ui|dogs", and "dogs" is not a class of the training data; did you mean "docs"?)");
  EXPECT_THAT(fault("x,y\n1.5,ui|bug\n2.5,Bug\n", "label_separator = '|'"),
              HasSubstr(R"(t.csv:3: column "y" holds "Bug", but "bug" in line 2)"));
}

TEST_F(CsvLabels, ListsOfLabelsWithoutTheKeyForThemGetAHint) {
  EXPECT_THAT(read("x,y\n1.5,ui\n2.5,bug\n3.5,bug; ui\n").preparation->summary(),
              HasSubstr(R"(one of 3 classes (if a row may have several, set data.label_separator = ";"))"));
  EXPECT_THAT(read("x,y\n1.5,ui\n2.5,bug; minor\n").preparation->summary(), HasSubstr("one of 2 classes;"));
}

TEST_F(CsvLabels, ARareLabelIsOnBothSidesInItsShare) {
  const auto row = [](int i) { return fmt::format("{}.5,{}{}", i, i % 2 == 0 ? "a" : "b", i < 5 ? "|rare" : ""); };
  const data::Splits splits = read(table_of("x,y", 200, row), "label_separator = '|'\nvalid = 0.2");
  EXPECT_EQ(splits.valid->size(), 40);
  EXPECT_EQ(splits.preparation->signature().class_counts.at(2), 4);
}

TEST_F(CsvLabels, TheLabelOfATextIsANumberIfItHasFractionsOrTheJobSaysSo) {
  EXPECT_EQ(targets("t,y\ngood,4.5\nbad,1.25\n", "text = 't'"), (Matrix{{4.5}, {1.25}}));
  const std::string codes = "t,y\na,100\nb,250\nc,700\nd,100\ne,250\nf,700\n";
  EXPECT_EQ(read(codes, "text = 't'").classes, 3);
  const data::Splits amounts = read(codes, "text = 't'\ntask = 'regression'");
  EXPECT_EQ(amounts.classes, 0);
  EXPECT_EQ(amounts.preparation->signature().target_mean, 350);
}

TEST_F(CsvLabels, AWeightEndsTheTargetInUnitsOfItsMeanAndIsNoInput) {
  const data::Splits splits = read("x,w,y\n1.5,10,a\n2.5,0,b\n3.5,50,b\n", "weight = 'W'");
  EXPECT_TRUE(splits.preparation->signature().weighted);
  EXPECT_EQ(splits.preparation->signature().input.size(), 1);
  EXPECT_EQ(targets_of(*splits.train), (Matrix{{0, 0.5}, {1, 0}, {1, 2.5}}));
  EXPECT_EQ(targets("x,w,y\n1.5,1,0.25\n2.5,3,7.5\n", "weight = 'w'"), (Matrix{{0.25, 0.5}, {7.5, 1.5}}));
  EXPECT_EQ(targets("x,w,y\n1.5,1,a|b\n2.5,3,b\n", "weight = 'w'\nlabel_separator = '|'"),
            (Matrix{{1, 1, 0.5}, {0, 1, 1.5}}));
  EXPECT_NE(splits.train->fingerprint(),
            read("x,w,y\n1.5,50,a\n2.5,0,b\n3.5,10,b\n", "weight = 'w'").train->fingerprint());

  EXPECT_EQ(targets_of(*later(splits, "x,y,w\n1,b,40\n")), (Matrix{{1, 2}}));
  const auto unweighted = later(splits, "x,y\n1,b\n");
  EXPECT_EQ(targets_of(*unweighted), (Matrix{{1, 1}}));
  EXPECT_THAT(unweighted->notes(), ElementsAre(HasSubstr(R"(no column "w", so all weigh the same)")));
  EXPECT_THAT(splits.preparation->unlabelled(folder.write("new.csv", "x\n1\n")).samples->notes(), IsEmpty());
}

TEST_F(CsvLabels, AWeightThatIsMissingNegativeOrAlwaysZeroIsRefused) {
  EXPECT_EQ(fault("x,w,y\n1.5,,a\n2.5,-1,b\n3.5,2,b\n", "weight = 'w'"),
            "t.csv:2: column \"w\" is empty, but each row needs a weight; fill it in or remove the row\n"
            "t.csv:3: column \"w\" holds \"-1\", expected a weight that is not negative");
  EXPECT_EQ(fault("x,w,y\n1.5,0,a\n2.5,0,b\n", "weight = 'w'"), R"(t.csv:1: column "w" gives every row the weight 0)");
  EXPECT_THAT(fault("x,y\n1.5,1\n2.5,2\n", "weight = 'y'"), HasSubstr(R"("y" is both the weight and the label)"));
  EXPECT_THAT(fault("x,weight,y\n1.5,1,a\n2.5,2,b\n", "weight = 'wieght'"), HasSubstr(R"(did you mean "weight"?)"));
}

TEST_F(CsvLabels, AModelKeepsTheOrderOfItsLabelsAndNotTheWeightsOfItsFirstTable) {
  label = "['a', 'b']";
  const data::Splits first = read("x,w,a,b\n1.5,1,0,1\n2.5,2,1,0\n", "weight = 'w'");
  label = "['b', 'a']";
  folder.write("next.csv", "x,b,a\n1.5,1,0\n2.5,1,1\n");
  EXPECT_EQ(targets_of(*read_file("next.csv", "", first.preparation.get()).train), (Matrix{{0, 1}, {1, 1}}));
  label = "'a'";
  EXPECT_THAT(fault_of([&] { read_file("next.csv", "", first.preparation.get()); }),
              HasSubstr(R"(expected "a", "b", which model.from has learnt to predict)"));
}

}  // namespace
}  // namespace troupe::test
