// What the values of a table become. csv_forms_test.cpp has the ways in which a table is saved.

#include <fmt/format.h>

#include <numeric>

#include "tests/data/csv_fixture.hpp"
#include "troupe/data/detail/tables/field.hpp"

namespace troupe::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

class Csv : public CsvFixture {
 protected:
  /// A table with these labels, and a column that varies.
  static std::string with_labels(const std::vector<std::string>& labels) {
    std::string table = "x,y\n";
    for (int row = 0; const std::string& label : labels) table += fmt::format("{}.5,{}\n", row++, label);
    return table;
  }

  std::vector<std::string> classes(const std::vector<std::string>& labels, const std::string& keys = "") const {
    return read(with_labels(labels), keys).preparation->signature().classes;
  }

  // The ages have the mean 30 and the deviation 10.
  const std::string people = "age,city,y\n20,Rome,no\n40,Oslo,yes\n20,Oslo,no\n40,Rome,maybe\n";
  const std::string texts = "text,y\nThe cat.,a\n\"the CAT, the hat\",b\n";
};

TEST_F(Csv, NumbersAreStandardisedAndCategoriesAreOneHot) {
  const data::Splits splits = read(people);
  EXPECT_EQ(matrix_of(*splits.train), (Matrix{{-1, 0, 1, 1}, {1, 1, 0, 2}, {-1, 1, 0, 1}, {1, 0, 1, 0}}));
  EXPECT_THAT(splits.preparation->signature().classes, ElementsAre("maybe", "no", "yes"));
  EXPECT_EQ(splits.preparation->signature().input, (TensorType{DType::f32, {3}}));
  EXPECT_EQ(splits.classes, 3);
  EXPECT_EQ(splits.valid, nullptr);
}

TEST_F(Csv, AMissingNumberIsTheMeanWithAFlagAndAMissingCategoryIsOneOfItsOwn) {
  const Matrix expected = {{-1, 0, 0, 1, 0}, {0, 1, 1, 0, 1}, {1, 0, 0, 1, 1}};
  EXPECT_EQ(rows("country,y\nNA,p\nZA,q\n"), (Matrix{{1, 0, 0}, {0, 1, 1}}));
  for (const char* word : {"", "NA", "nan", "NULL"})
    EXPECT_EQ(rows(fmt::format("a,b,y\n1,u,p\n{},,q\n3,u,q\n", word)), expected);
  EXPECT_EQ(rows("a,b,y\n1,u,p\n-999,N/A,q\n3,u,q\n", "missing = ['n/a', '-999']"), expected);
}

TEST_F(Csv, DatesAreNumbersOfDays) {
  const data::Splits splits = read("day,y\n2024-02-28,p\n2024/03/01,q\n");
  EXPECT_EQ(matrix_of(*splits.train), (Matrix{{-1, 0}, {1, 1}}));
  EXPECT_EQ(answers(splits, "day\n2024-02-29 12:00\n2024-02-29T07:00:00.0+01:00\n"), (Matrix{{0.5, 0}, {0.25, 0}}));
  EXPECT_THAT(fault("day,y\n2023-02-28,p\n2023-02-29,q\n"), StartsWith(R"(t.csv:3: column "day" holds "2023-02-29")"));
}

TEST_F(Csv, RegressionKeepsItsTargetsInTheirUnits) {
  const data::Splits splits = read(with_labels({"0.5", "4.5"}));
  EXPECT_EQ(matrix_of(*splits.train), (Matrix{{-1, 0.5}, {1, 4.5}}));
  EXPECT_EQ(splits.train->sample(0).target.type(), (TensorType{DType::f32, {}}));
  EXPECT_EQ(splits.classes, 0);
  EXPECT_EQ(splits.preparation->signature().target_mean, 2.5);
  EXPECT_EQ(splits.preparation->signature().target_deviation, 2);
}

TEST_F(Csv, WholeNumbersAreClassesOrAmountsOnlyWhereThatIsPlain) {
  EXPECT_THAT(classes({"1", "-1", "1.0"}), ElementsAre("-1", "1"));
  EXPECT_THAT(classes({"0", "1", "2", "2", "1", "0"}), ElementsAre("0", "1", "2"));
  EXPECT_THAT(classes({"250000", "310000", "199000"}), ElementsAre());
  const std::vector<std::string> marks = {"10", "5", "9", "5"};
  EXPECT_THAT(fault(with_labels(marks)),
              AllOf(StartsWith(R"(t.csv:1: column "y" holds whole numbers)"), HasSubstr("data.task")));
  EXPECT_THAT(classes(marks, "task = 'classification'"), ElementsAre("5", "9", "10"));
  EXPECT_THAT(classes(marks, "task = 'regression'"), ElementsAre());
}

TEST_F(Csv, EachRowNeedsALabelThatIsSpeltOneWay) {
  EXPECT_THAT(fault(with_labels({"a", "", "b"})), StartsWith(R"(t.csv:3: column "y" is empty, but each row needs)"));
  EXPECT_THAT(fault(with_labels({"0", "1", "NA"})), StartsWith(R"(t.csv:4: column "y" holds "NA", but each row)"));
  EXPECT_THAT(fault(with_labels({"0.5", "", "2"})), StartsWith(R"(t.csv:3: column "y" is empty, but each row)"));
  EXPECT_THAT(fault(with_labels({"a", "a"})), HasSubstr("nothing to learn"));
  EXPECT_THAT(fault(with_labels({"a", "b", "A"})), StartsWith(R"(t.csv:4: column "y" holds "A", but "a" in line 2)"));
  EXPECT_THAT(classes({"a", "b", "A"}, "categorical = 'y'"), ElementsAre("A", "a", "b"));
}

TEST_F(Csv, AllThatIsLearntComesFromTheTrainingRows) {
  std::string table = "c,x,y\n";
  for (int row = 0; row < 20; ++row) table += fmt::format("c{},{}.5,{}.5\n", row, row * row, row);
  const data::Splits splits = read(table, "valid = 0.25");
  ASSERT_EQ(splits.train->size(), 15);
  ASSERT_EQ(splits.preparation->signature().input.shape, Shape{15 + 1});
  double inputs = 0;
  double targets = 0;
  for (const auto& row : matrix_of(*splits.train)) {
    EXPECT_EQ(std::accumulate(row.begin(), row.begin() + 15, 0.0), 1);
    inputs += row[15];
    targets += row[16];
  }
  EXPECT_NEAR(inputs, 0, 1e-5);
  EXPECT_NEAR(targets / 15, splits.preparation->signature().target_mean, 1e-9);
  for (const auto& row : matrix_of(*splits.valid)) EXPECT_EQ(std::accumulate(row.begin(), row.begin() + 15, 0.0), 0);

  folder.write("v.csv", "y,city,age\nyes,Rome,60\n");
  EXPECT_EQ(matrix_of(*read(people, "valid = 'v.csv'").valid), (Matrix{{3, 0, 1, 2}}));
}

TEST_F(Csv, ColumnsThatAreIgnoredOrTellNothingMakeNoInputs) {
  std::string table = ",id,constant,same,empty,secret,x,y\n";
  for (int row = 0; row < 40; ++row) table += fmt::format("{0},u{0},7,s,,{0},{1},{1}\n", row, row % 2);
  const data::Splits splits = read(table, "ignore = ['Secret']");
  EXPECT_EQ(answers(splits, "x\n1\n"), (Matrix{{1, 0}}));
  EXPECT_THAT(fault(table, "ignore = ['secret', 'x']"), HasSubstr("text-classifier"));
  EXPECT_EQ(fault(table, "ignore = ['secrte']"), R"(t.csv:1: there is no column "secrte"; did you mean "secret"?)");
  EXPECT_THAT(fault(table, "ignore = ['y']"), HasSubstr("is the label"));
  EXPECT_THAT(fault(table, "ignore = ['x']\nnumeric = ['x']"), HasSubstr("more than one"));
}

TEST_F(Csv, EveryCategoryThatRecursIsKeptAndManyAreGivenByNumber) {
  const std::string table =
      table_of("c,x,y", 2400, [](int i) { return fmt::format("c{:04},{},{}", i / 2, i % 2, i % 2); });
  const data::Splits splits = read(table);
  EXPECT_EQ(splits.preparation->signature().input.shape, Shape{1 + 3});
  EXPECT_THAT(splits.preparation->signature().embedded, ElementsAre(1201));
  // 1200 = 176 + 4 * 256
  EXPECT_EQ(answers(splits, "c,x\nc0000,1\nc1199,0\nnew,0\n"),
            (Matrix{{1, 1, 0, 0, 0}, {-1, 176, 4, 0, 0}, {-1, 0, 0, 0, 0}}));
  EXPECT_EQ(splits.preparation->describe(splits.train->sample(2399).input), R"(x 1, c "c1199")");
  EXPECT_THAT(detail::csv_preparation(splits.preparation->to_json(), "p")->signature().embedded, ElementsAre(1201));

  const data::Splits own = data::csv({.path = folder.path() / "t.csv", .label = "y"});
  EXPECT_EQ(own.preparation->signature().input, (TensorType{DType::f32, {1200 + 1}}));
  EXPECT_EQ(matrix_of(*own.train)[2399][1199], 1);
}

TEST_F(Csv, ACategoryOfTwoRowsIsKeptThoughOneIsHeldOut) {
  // Each class keeps one of its two rows.
  const auto row = [](int i) { return fmt::format("c{0},{1}.5,k{0}", i / 2, i); };
  const data::Splits splits = read(table_of("c,x,y", 100, row), "valid = 0.5");
  EXPECT_EQ(splits.valid->size(), 50);
  EXPECT_EQ(splits.preparation->signature().input.shape, Shape{50 + 1});
}

TEST_F(Csv, CodesAsLabelsAreNeverTakenForAmounts) {
  const auto labels = [](int rows, const std::function<int(int)>& label) {
    return table_of("x,y", rows, [&](int i) { return fmt::format("{}.5,{}", i, label(i)); });
  };
  const std::function<int(int)> codes[] = {
      [](int i) { return 1000 + (i % 30 * 291); }, [](int i) { return 101 + (i % 30); },
      [](int i) { return 100 * (1 + (i % 30)); }, [](int i) { return 7 + (i % 30 * (i % 30) * 13); },
      [](int i) { return i % 77 == 5 ? 6 : i % 77; }};
  for (const auto& code : codes) EXPECT_THAT(fault(labels(600, code)), HasSubstr("data.task")) << code(29);
  const std::function<int(int)> amounts[] = {[](int i) { return 18 + (i % 70); },
                                             [](int i) { return 1000 * (i < 500 ? 100 + (i % 50) : i); },
                                             [](int i) { return 100003 + (i * i); }};
  for (const auto& amount : amounts) EXPECT_EQ(read(labels(600, amount)).classes, 0) << amount(0);
}

TEST_F(Csv, AmountsOfOneLengthAreToldFromCodesByTheirSpreadOrTheirName) {
  const auto task = [&](const std::string& name, const std::function<int(int)>& label) {
    folder.write("t.csv", table_of("x," + name, 1980, [&](int i) { return fmt::format("{}.5,{}", i, label(i)); }));
    return data::csv({.path = folder.path() / "t.csv", .label = name});
  };
  EXPECT_EQ(task("y", [](int i) { return 300 + (i % 551); }).classes, 0);
  EXPECT_EQ(task("y", [](int i) { return 120 + (i % 9) + (i % 20) + (i % 11); }).classes, 0);
  EXPECT_EQ(task("year_built", [](int i) { return 1900 + (i % 120); }).classes, 0);
  const auto long_tail = [](int i) { return 13 * (i < 40 ? 60 + i : 1 + (i % 30)); };
  EXPECT_THAT(fault_of([&] { task("product_code", long_tail); }), HasSubstr("data.task"));
  EXPECT_EQ(read("x,y\n1.5,$120\n2.5,$120\n3.5,$95\n4.5,$300\n").classes, 0);
}

TEST_F(Csv, CodesThatDifferOnlyInTheirZerosAreTwo) {
  EXPECT_THAT(classes({"0420", "420", "77", "420.0"}, "task = 'classification'"), ElementsAre("77", "0420", "420"));
  EXPECT_THAT(classes({"1.1", "1.10", "1e3", "1000"}, "task = 'classification'"),
              ElementsAre("1.1", "1.10", "1000", "1e3"));
  EXPECT_THAT(classes({"07", "08", "42", "07", "08", "42"}), ElementsAre("07", "08", "42"));
  EXPECT_EQ(rows("zip,y\n0420,p\n420,q\n0420,p\n420,p\n"), (Matrix{{1, 0, 0}, {0, 1, 1}, {1, 0, 0}, {0, 1, 0}}));
  EXPECT_EQ(read("c,y\n0420,p\n420,q\nu,p\nv,p\nw,q\n").preparation->signature().input.shape, Shape{5});
}

TEST_F(Csv, NewRowsAreMatchedByNameAndAnUnseenCategoryIsNoneOfTheKnown) {
  const data::Splits splits = read(people);
  const auto file = folder.write("new.csv", "note;CITY;Age\nhi;ROME;32,5\n\n\"a\nb\";Bern;\n;oslo;10\n");
  const data::Questions questions = splits.preparation->unlabelled(file);
  EXPECT_EQ(matrix_of(*questions.samples), (Matrix{{0.25, 0, 1, 0}, {0, 0, 0, 0}, {-2, 1, 0, 0}}));
  EXPECT_EQ(questions.heading, "line");
  EXPECT_THAT(questions.names, ElementsAre("2", "4", "6"));
  EXPECT_THAT(fault_of([&] { answers(splits, "age,town\n1,Rome\n"); }),
              StartsWith(R"(new.csv:1: there is no column "city")"));
  EXPECT_EQ(
      fault_of([&] { splits.preparation->labelled(folder.write("new.csv", "age,city,y\n1,Rome,no\n1,Rome,mabye\n")); }),
      R"(new.csv:3: column "y" holds "mabye", which is not a class of the training data; did you mean "maybe"?)");
}

TEST_F(Csv, LakhsAreNumbersAndSeatsAreNames) {
  EXPECT_EQ(rows("w;y\n15,10,100;p\n1510102;q\n"), (Matrix{{-1, 0}, {1, 1}}));
  EXPECT_EQ(rows("seat,y\n12C,p\nv1.2,q\n"), (Matrix{{1, 0, 0}, {0, 1, 1}}));
}

TEST_F(Csv, NoRowIsLostAboveTheHeaderOrBetweenStrayQuotes) {
  EXPECT_THAT(fault("1,p\nx,y\n2,q\n3,p\n"), StartsWith("t.csv:2: this is the header, but a row above it looks"));
  EXPECT_THAT(fault("u,p\nx,y\nv,q\nw,p\n"), HasSubstr("looks like data"));
  EXPECT_EQ(rows("Made by,Ann\nx,y\n2,p\n4,q\n"), (Matrix{{-1, 0}, {1, 1}}));
  EXPECT_THAT(fault("x\ty\n\"a\tp\nb\tq\n5\"\tp\nc\tq\n"),
              StartsWith("t.csv:2: a quotation mark here seems to join 3"));
}

TEST_F(Csv, WhatWouldBeLearntOrAnsweredWronglyIsRefused) {
  EXPECT_THAT(fault(with_labels({"0", "1", "NA"}), "task = 'classification'"), HasSubstr("each row needs a label"));
  EXPECT_THAT(fault(with_labels({"1700000000.5", "1700000003.5"})), HasSubstr("32-bit floats"));
  const data::Splits splits = read("x,y\n30.129,p\n\"29,5\",q\n", "decimal = ','");
  EXPECT_THAT(fault_of([&] { answers(splits, "x,z\n30.129,a\n"); }), HasSubstr("30129 with a decimal comma"));
  EXPECT_THAT(fault_of([&] { answers(splits, "{\"x\": 1}\n", "new.jsonl"); }), HasSubstr("is JSON"));
}

TEST_F(Csv, TheSummaryTellsWhatEachColumnHasBecome) {
  EXPECT_EQ(read("age,city,day,id,price,same,y\n20,Rome,31/01/2024,1,$5,1,no\n40,Oslo,01/02/2024,2,$7,1,yes\n"
                 "20,Oslo,01/02/2024,3,$7,1,no\n")
                .preparation->summary(),
            R"(predicting "y" as one of 2 classes; numbers: "age", "price" in "$"; )"
            R"(dates: "day" (day-first); categories: "city" (2); )"
            R"(left out, since they are constant or never recur: "same"; )"
            R"(left out, since they only count rows (data.numeric keeps one): "id")");
  const data::Splits splits = read("age,city,y\n20,Rome,no\nn/a,Oslo,yes\n40,Rome,no\n");
  EXPECT_THAT(splits.train->notes(), ElementsAre(R"(missing values: 1 in "age")"));
  EXPECT_EQ(splits.preparation->describe(splits.train->sample(0).input), R"(age -1, city "Rome")");
  EXPECT_EQ(splits.preparation->describe(splits.train->sample(1).input), R"(age missing, city "Oslo")");
}

TEST_F(Csv, CodesAreFoundAfterASpreadsheetHasRespeltThem) {
  const data::Splits splits = read("zip,y\n01234,p\n20095,q\n", "categorical = ['zip']");
  EXPECT_EQ(answers(splits, "zip\n1234\n20095.0\n"), (Matrix{{1, 0, 0}, {0, 1, 0}}));
}

TEST_F(Csv, ATextIsItsCommonWordsAndElseItsLetters) {
  // What occurs twice, the commonest first and then by the alphabet, from 2: t h a e the c cat.
  const data::Splits splits = read(texts, "text = 'text'", 5);
  EXPECT_EQ(splits.preparation->signature().vocabulary, 9);
  EXPECT_EQ(splits.preparation->signature().input, (TensorType{DType::i32, {5}}));
  EXPECT_EQ(matrix_of(*splits.train), (Matrix{{6, 8, 1, 0, 0, 0}, {6, 8, 1, 6, 3, 1}}));
  EXPECT_EQ(answers(splits, "id,text\n1,cats\n2,\n3,猫猫the\n"),
            (Matrix{{8, 1, 0, 0, 0, 0}, {1, 0, 0, 0, 0, 0}, {1, 1, 6, 0, 0, 0}}));
}

TEST_F(Csv, TheContextCoversTheTextsAndWhatALimitCutsIsCounted) {
  const auto write = [&](int words, int longest) {
    folder.write("t.csv", table_of("text,y", 200, [&](int i) {
                   std::string text;
                   for (int word = 0; word < (i == 0 ? longest : words); ++word) text += "a ";
                   return fmt::format("{},{}", text, i % 2);
                 }));
  };
  const auto context = [&](int words, int longest) {
    write(words, longest);
    return read_file("t.csv", "text = 'text'").preparation->signature().input.size();
  };
  EXPECT_EQ(context(5, 9), 64);
  EXPECT_EQ(context(5, 200), 208);
  EXPECT_EQ(context(300, 590), 592);
  EXPECT_EQ(context(5, 5000), 256);
  EXPECT_THAT(read_file("t.csv", "text = 'text'").train->notes(), ElementsAre(StartsWith("1 of 200 texts are longer")));
  const data::Splits cut = read_file("t.csv", "text = 'text'\n[model]\ncontext = 4");
  EXPECT_THAT(cut.train->notes(), ElementsAre(AllOf(StartsWith("200 of 200 texts"), HasSubstr("cut to 4 tokens"))));
  EXPECT_EQ(cut.preparation->describe(cut.train->sample(1).input), "a a a a");
}

TEST_F(Csv, TheFingerprintChangesWithAnySample) {
  const auto fingerprint = [&](int changed) {
    const auto row = [&](int i) { return fmt::format("{},{}", i % 2 == 0 || i == changed ? "u" : "v", i % 2); };
    return read(table_of("c,y", 5000, row)).train->fingerprint();
  };
  EXPECT_NE(fingerprint(-1), fingerprint(2501));
  EXPECT_NE(read(texts, "text = 'text'", 9).train->fingerprint(),
            read(texts, "text = 'text'", 10).train->fingerprint());
}

TEST_F(Csv, AColumnOfTextNeedsText) {
  EXPECT_THAT(fault_of([&] { read("text,y\n,a\n,b\n", "text = 'text'", 5); }), HasSubstr("holds no text"));
}

TEST_F(Csv, TextsToPredictForMayStandOneToALine) {
  const data::Splits splits = read(texts, "text = 'text'", 2);
  const auto file = folder.write("new.txt", "the, text, cat\r\n\r\n\"cat\r\ntext\r\n");
  EXPECT_THAT(splits.preparation->unlabelled(file).names, ElementsAre("1", "3", "4"));
  EXPECT_EQ(answers(splits, "the cat\ncat", "new.txt"), (Matrix{{6, 8, 0}, {8, 0, 0}}));
  EXPECT_EQ(answers(splits, "Export\nid\ttext\n1\tcat\n", "new.txt"), (Matrix{{8, 0, 0}}));
  EXPECT_EQ(answers(splits, "text\ncat, text, the\nthe\n"), (Matrix{{8, 1, 0}, {6, 0, 0}}));
  EXPECT_THAT(fault_of([&] { answers(splits, "id,message\n1,cat\n"); }), HasSubstr(R"(no column "text")"));
}

TEST_F(Csv, ASavedPreparationTreatsRowsAsTheFirstDid) {
  const std::string amounts = "day;n;y\n13/01/2024;1.234 kg;0,1\n09/01/2024;?;1,7\n01/02/2024;7 kg;3\n";
  for (const auto& [table, keys, context] : {std::tuple(people, "", 0), std::tuple(texts, "text = 'text'", 4),
                                             std::tuple(amounts, "decimal = ','\nmissing = '?'", 0)}) {
    const data::Splits splits = read(table, keys, context);
    const std::string json = splits.preparation->to_json();
    const auto restored = detail::csv_preparation(json, "p.json");
    EXPECT_EQ(restored->to_json(), json);
    EXPECT_EQ(matrix_of(*restored->labelled(folder.path() / "t.csv")), matrix_of(*splits.train));
  }
}

TEST_F(Csv, TheFirstFormatOfAPreparationStaysReadableAndDamageIsNamed) {
  const std::string json =
      R"({"kind":"csv","format":1,"missing":[],"label":{"name":"y","kind":"category","categories":["p","q"]},
      "inputs":[{"name":"x","kind":"number","mean":1,"deviation":2,"flags_missing":false}]})";
  EXPECT_EQ(matrix_of(*detail::csv_preparation(json, "p")->labelled(folder.write("t.csv", "x,y\n5,q"))),
            (Matrix{{2, 1}}));
  const auto with = [&](std::string_view from, std::string_view to) {
    return refusal([&] { detail::csv_preparation(std::string(json).replace(json.find(from), from.size(), to), "p"); });
  };
  EXPECT_THAT(with(":1,", ":3,"), StartsWith("p: has format 3"));
  EXPECT_THAT(with(":2,", ":0,"), StartsWith(R"(p: is damaged: "deviation")"));
  EXPECT_THAT(with("\"p\"", "3"), StartsWith(R"(p: is damaged: "categories")"));
  EXPECT_THAT(with("inputs", "input"), StartsWith(R"(p: is damaged: "inputs")"));
  EXPECT_THAT(with("}]}", ""), StartsWith("p:2: "));
}

TEST(CsvField, IsAsWrittenUnlessItWouldRunAsAFormula) {
  for (const char* plain : {"", "card_arrival", "Köln", "-1", "+0.5", "-", "+", "18-25", "1/2", "007", "1.10", "1E5",
                            "'x", "2024-01-31", "MARCH1", "9:30 pm", "5%", "$5", "123456789012"}) {
    EXPECT_EQ(detail::csv_field(plain), plain);
  }
  for (const char* formula : {"=1+1", "+x", "-x", "-1+2", "@x", "＝x"}) {
    EXPECT_EQ(detail::csv_field(formula), std::string("'") + formula);
  }
  EXPECT_EQ(detail::csv_field("a,\"b\"\nc"), "\"a,\"\"b\"\"\nc\"");
  EXPECT_EQ(detail::csv_field("a;=b"), "\"a;=b\"");
  EXPECT_EQ(detail::csv_field(" =a"), "\"' =a\"");
}

}  // namespace
}  // namespace troupe::test
