// Dates, amounts, missing values and totals as people write them, and the files that tables come in.

#include <fmt/format.h>
#include <zlib.h>

#include <sstream>

#include "tests/data/csv_fixture.hpp"
#include "tests/data/workbooks.hpp"

namespace troupe::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

class CsvCells : public CsvFixture {
 protected:
  static std::string column_of(const std::vector<std::string>& cells) {
    return table_of("x;y", std::ssize(cells), [&](int i) { return fmt::format("{};{}", cells[i], i % 2); });
  }

  void write_workbook(const std::vector<std::string>& sheets) const {
    test::write_workbook(folder.path() / "t.xlsx", sheets);
  }

  static std::string text_cell(std::string_view text) {
    return fmt::format(R"(<c t="inlineStr"><is><t>{}</t></is></c>)", text);
  }
};

TEST_F(CsvCells, NumberedAnswersOfASurveyAreCategories) {
  const data::Splits splits = read("x,y\n1. Yes,1) Low\n2. No,2) Top\n1. Yes,2) Top\n");
  EXPECT_EQ(matrix_of(*splits.train), (Matrix{{1, 0, 0}, {0, 1, 1}, {1, 0, 1}}));
}

TEST_F(CsvCells, DatesInAnyFormAreAsTheIsoColumn) {
  const std::vector<std::vector<std::vector<std::string>>> groups = {
      {{"2024-01-31", "2023-09-02", "2024-03-04"},
       {"31/01/2024", "02/09/2023", "04/03/2024"},
       {"1/31/2024", "9/2/2023", "3/4/2024"},
       {"31.01.2024", "2.9.2023", "04.03.2024"},
       {"31-01-24", "02-09-23", "04-03-24"},
       {"31 Jan 2024", "2 Sept 2023", "4th MARCH 2024"},
       {"Jan 31, 2024", "September 2, 2023", "Mon, Mar 4, 2024"},
       {"31-Jan-24", "02-Sep-23", "04MAR2024"},
       {"2024.01.31", "2023/9/2", "2024年3月4日"},
       {"20240131", "20230902", "20240304"}},
      {{"2024-01-01", "2023-09-01", "2024-03-01"},
       {"2024-01", "2023-09", "2024-03"},
       {"01/2024", "Sep 2023", "2024/03"},
       {"Jan-24", "Sep-23", "March '24"}},
      {{"1970-01-01 09:30", "1970-01-01T00:05:00Z", "1970-01-01 22:00:30+01:00"},
       {"09:30", "00:05", "21:00:30"},
       {"9:30 AM", "12:05am", "9:00:30\u202FPM"}},
      {{"2024-01-31 13:30", "2024-02-01 00:00", "2024-02-03"},
       {"1/31/2024, 1:30 PM", "1/31/2024 24:00", "2/3/2024"},
       {"January 31, 2024 at 1:30 PM", "Thursday, February 1, 2024 at 12 AM", "3 Feb 2024 - 00:00"}}};
  for (const auto& forms : groups) {
    const Matrix expected = rows(column_of(forms[0]));
    ASSERT_EQ(expected[0].size(), 2);
    for (const auto& cells : forms) EXPECT_EQ(rows(column_of(cells)), expected) << cells[0];
  }
}

TEST_F(CsvCells, WhatOnlyResemblesADateOrAnAmountIsACategory) {
  for (const auto& cells : std::vector<std::vector<std::string>>{{"2011-12", "2012-13", "2013-14"},
                                                                 {"4G", "5G", "LTE"},
                                                                 {"Room 1", "Room 2", "Room 3"},
                                                                 {"Lot-11", "Lot-12", "Lot-13"},
                                                                 {"May 10", "May 11", "May 12"},
                                                                 {"18-25", "26-35", "36-45"}}) {
    EXPECT_EQ(read(column_of(cells)).preparation->signature().input.shape, Shape{3}) << cells[0];
  }
}

TEST_F(CsvCells, OtherDatesSettleTheOrderOfDayAndMonth) {
  EXPECT_EQ(rows("a,b,y\n01/02/2024,01/13/2024,p\n02/01/2024,01/14/2024,q\n"), (Matrix{{-1, -1, 0}, {1, 1, 1}}));
  // The mean is 2 February, and the deviation 13 days.
  const data::Splits day_first = read(column_of({"20/01/2024", "15/02/2024"}));
  const auto restored = detail::csv_preparation(day_first.preparation->to_json(), "p");
  EXPECT_FLOAT_EQ(answers({.preparation = restored}, "x\n03/02/2024\n")[0][0], 1.0F / 13);
  EXPECT_EQ(answers(day_first, "x\n02/15/2024\n")[0][0], 1);
  const data::Splits iso = read(column_of({"2024-01-20", "2024-02-15"}));
  EXPECT_THAT(fault_of([&] { answers(iso, "x\n03/02/2024\n"); }), HasSubstr("tells day and month apart"));
}

TEST_F(CsvCells, AnAmountKeepsItsUnitInNewRows) {
  const data::Splits splits = read(column_of({"10kg", "30kg"}));
  EXPECT_EQ(answers(splits, "x\n40 KG\n25\n"), (Matrix{{2, 0}, {0.5, 0}}));
  EXPECT_THAT(fault_of([&] { answers(splits, "x\n40 lb\n"); }), HasSubstr(R"(the training data is in "kg")"));
  EXPECT_EQ(rows("x,y\n1,\"$1,250\"\n2,\"$2,000\"\n3,$90\n")[0].back(), 1250);
}

TEST_F(CsvCells, ADashInAnAmountIsNoMoneyOrNoCents) {
  const Matrix expected = rows(column_of({"8754", "0", "-12"}));
  for (const auto& cells : std::vector<std::vector<std::string>>{{"$ 8,754.00", "$ -", "$ (12.00)"},
                                                                 {"8.754,00 €", "- €", "-12,00 €"},
                                                                 {"€ 8.754,-", "€ 0,--", "€ -12,-"},
                                                                 {"Fr. 8'754.–", "Fr. –", "Fr. -12.–"},
                                                                 {"8.754,- kr", "0,- kr", "-12,- kr"}}) {
    EXPECT_EQ(rows(column_of(cells)), expected) << cells[0];
  }
}

TEST_F(CsvCells, WordsForNoValueAreAsEmptyCells) {
  for (const char* const word : {"n/a", "#N/A", "-", "?", "None", "—", "\\N", "<NA>", "#DIV/0!", "unknown"}) {
    for (const auto& [first, second] :
         {std::pair("1", "3"), std::pair("$1", "$3"), std::pair("31/01/2024", "02/02/2024")}) {
      EXPECT_EQ(rows(column_of({first, word, word, word, second})), rows(column_of({first, "", "", "", second})))
          << word;
    }
  }
}

TEST_F(CsvCells, AllFaultsOfAFileComeInOneMessage) {
  std::istringstream message(
      fault("age,day,y\n1,2024-01-01,p\nx1,2024-02-30,q\n3,2024-01-03\n4,2024-01-04,\n"
            "five,2024-01-05,p\n6,2024-01-06,q\n",
            "ignore = 'dya'"));
  std::vector<std::string> lines;
  for (std::string line; std::getline(message, line);) lines.push_back(line);
  EXPECT_THAT(lines,
              ElementsAre(StartsWith(R"(t.csv:1: there is no column "dya")"),
                          StartsWith(R"(t.csv:3: column "age" holds "x1", expected a number)"),
                          R"(  likewise: line 6 holds "five")",
                          StartsWith(R"(t.csv:3: column "day" holds "2024-02-30", expected a date)"),
                          StartsWith("t.csv:4: this row has 2 fields"), StartsWith(R"(t.csv:5: column "y" is empty)")));
  const data::Splits splits = read("a,b,y\n1,2,p\n3,4,q\n");
  EXPECT_THAT(fault_of([&] { answers(splits, "y\np\n"); }),
              AllOf(HasSubstr(R"(column "a")"), HasSubstr(R"(column "b")")));
}

TEST_F(CsvCells, TotalsAreSkippedAndNamedButRowsOfDataAreNot) {
  const std::string table = "town,units,y\nRome,1,1.5\nOslo,2,2.5\nRome,3,3.5\nOslo,4,4.5\n";
  for (const char* const ending :
       {"Total,10,12", "TOTAL:,,", "Total (4 rows),10,12", "Total sales,10,2", "All towns,10,12", ",10,12",
        "Sum,10,12\nAverage,2.5,3\n\nPrinted by Ann", "Mean,2.5,3", "Total 4 rows,,",
        "Total,10,12\nAverage,2.5,3\nMin,1,1.5\nMax,4,4.5", "End of report,,", "END,,", "Count,4,",
        "Number of rows:,,4", "All,2.5,3", "All towns,10,2", "Count,4,\nTotal,10,12\n*** End ***,,"}) {
    const data::Splits splits = read(table + ending);
    EXPECT_THAT(splits.train->notes(), ElementsAre("skipped a total or footer from line 6 on")) << ending;
    EXPECT_EQ(matrix_of(*splits.train), rows(table)) << ending;
    EXPECT_EQ(splits.preparation->labelled(folder.write("new.csv", table + ending))->size(), 4) << ending;
  }
  for (const char* const ending : {"Total Recall,7,1.5", "Average,1,9.5", "\nLe Mans,2,2.5", "Rome,10,1.5", "Max,4,4.5",
                                   "All Saints,4,1.5", "Allen,4,1.5", "Count,3,1.5"}) {
    EXPECT_EQ(read(table + ending).train->size(), 5) << ending;
  }
  const data::Splits grouped =
      read("town,units,y\nRome,1,1.5\nOslo,2,2.5\nSubtotal,3,4\nRome,3,3.5\nOslo,4,4.5\nEast total,7,8\nTotal,10,12");
  EXPECT_EQ(matrix_of(*grouped.train), rows(table));
  EXPECT_THAT(grouped.train->notes(), testing::Contains("skipped the subtotals in line 4, 7"));
  EXPECT_EQ(answers(read("cover,x,y\ntotal,1,p\npartial,3,q\n"), "cover,x\npartial,1\ntotal,3\n").size(), 2);
  EXPECT_EQ(read("text,y\nhello,a\nTotal,b\n", "text = 'text'").train->size(), 2);
}

TEST_F(CsvCells, AGzippedTableIsAsThePlainOne) {
  const std::string table = column_of({"1", "5"});
  gzFile file = gzopen((folder.path() / "t.csv.gz").c_str(), "wb");
  gzputs(file, table.c_str());
  gzclose(file);
  EXPECT_EQ(matrix_of(*read_file("t.csv.gz").train), rows(table));
}

TEST_F(CsvCells, AnEncodingIsNamedAndKeptForNewRows) {
  const data::Splits splits = read("x,y\nk\xF9\xF2,\xE8\nb,c\n", "encoding = 'windows-1250'");
  EXPECT_THAT(splits.preparation->signature().classes, ElementsAre("c", "č"));
  EXPECT_THAT(splits.train->notes(), ElementsAre(StartsWith("read as windows-1250")));
  const data::Splits restored{.preparation = detail::csv_preparation(splits.preparation->to_json(), "p")};
  EXPECT_EQ(answers(restored, "x\nk\xF9\xF2\n"), (Matrix{{0, 1, 0}}));
  EXPECT_EQ(answers(restored, "x\nkůň\n"), (Matrix{{0, 1, 0}}));
}

TEST_F(CsvCells, AWorkbookIsAsItsCellsInCsv) {
  const std::string header = "<row r='2'>" + text_cell("day") + text_cell("zip") + text_cell("price") +
                             text_cell("town") + text_cell("new") + "<c t='s'><v>0</v></c></row>";
  write_workbook({"<row>" + text_cell("Notes") + "</row>",
                  header + "<row r='3'><c s='1'><v>45322</v></c><c s='2'><v>420</v></c><c s='3'><v>1.125</v></c>"
                           "<c t='s'><v>1</v></c><c t='b'><v>1</v></c><c t='s'><v>2</v></c></row>"
                           "<row r='5'><c s='1'><v>45323.5</v></c><c s='2'><v>20095</v></c><c r='D5' t='str'><f>X</f>"
                           "<v>Rome</v></c><c t='b'><v>0</v></c><c t='n'><v>7</v></c></row>"});
  const std::string keys = "categorical = ['zip', 'y']";
  const data::Splits book = read_file("t.xlsx", keys);
  const data::Splits plain = read(
      "day,zip,price,town,new,y\n2024-01-31,00420,1.125,Le Mans,TRUE,\"a & \"\"b\"\"\"\n"
      "2024-02-01 12:00,20095,,Rome,FALSE,7\n",
      keys);
  EXPECT_EQ(book.preparation->to_json(), plain.preparation->to_json());
  EXPECT_EQ(matrix_of(*book.train), matrix_of(*plain.train));
  EXPECT_THAT(book.train->notes()[0], HasSubstr(R"(the sheet "Sheet2")"));
  EXPECT_THAT(plain.preparation->unlabelled(folder.path() / "t.xlsx").names, ElementsAre("3", "5"));
}

TEST_F(CsvCells, AWorkbookThatCannotBeReadIsRefusedByName) {
  const auto fault_in = [&](const std::string& sheet) {
    write_workbook({sheet});
    return fault_of([&] { read_file("t.xlsx"); });
  };
  EXPECT_THAT(fault_in("<row><c r='A1'><f>1+1</f><v/></c></row>"),
              AllOf(StartsWith("t.xlsx: "), HasSubstr("no value yet")));
  EXPECT_THAT(fault_in("<row><c t='s'><v>9</v></c></row>"), StartsWith("t.xlsx: is a damaged workbook"));
  EXPECT_THAT(fault_in("<row>"), StartsWith("t.xlsx: is a damaged workbook"));
  EXPECT_THAT(fault_in("<row r='9000'><c r='XFD9000'><v>1</v></c></row>"), HasSubstr("more than the limit"));
  EXPECT_EQ(fault_in(""), "t.xlsx: is empty");
  folder.write("t.xlsx", "x,y\n");
  EXPECT_THAT(fault_of([&] { read_file("t.xlsx"); }), StartsWith("t.xlsx: is no workbook"));
}

}  // namespace
}  // namespace troupe::test
