// Columns of text for a model that has a tokenizer of its own.

#include "tests/data/csv_fixture.hpp"

namespace troupe::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

/// A token for each of three letters, in BERT's frame.
constexpr const char* framed_letters = R"({
  "added_tokens": [{"id": 0, "content": "[CLS]", "special": true}, {"id": 1, "content": "[SEP]", "special": true}],
  "model": {"type": "BPE", "vocab": {"[CLS]": 0, "[SEP]": 1, "a": 2, "b": 3, "c": 4}, "merges": []},
  "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 0], "sep": ["[SEP]", 1]}})";

class CsvEncoded : public CsvFixture {
 protected:
  CsvEncoded() { published = {data::Tokenizer::parse(framed_letters, "letters"), 100}; }

  static std::int64_t context_of(const data::Splits& splits) { return splits.preparation->signature().input.shape[1]; }
};

TEST_F(CsvEncoded, ATextIsItsTokensThenPaddingAndTheSavedPreparationCutsNewOnesAlike) {
  const data::Splits splits = read("t,y\nab,no\ncabcab,yes\n", "text = 't'\ncontext = 5");
  EXPECT_EQ(splits.preparation->signature().input, (TensorType{DType::i32, {2, 5}}));
  EXPECT_EQ(splits.preparation->signature().vocabulary, 5);
  EXPECT_EQ(matrix_of(*splits.train), (Matrix{{0, 2, 3, 1, -1, 0, 0, 0, 0, 0, 0}, {0, 4, 2, 3, 1, 0, 0, 0, 0, 0, 1}}));
  EXPECT_THAT(splits.train->notes(), ElementsAre("1 of 2 texts are longer than data.context, and are cut to 5 tokens"));
  EXPECT_EQ(splits.preparation->describe(splits.train->sample(0).input), "[CLS] a b [SEP]");

  const data::Splits saved{.preparation = detail::csv_preparation(splits.preparation->to_json(), "saved")};
  EXPECT_EQ(saved.preparation->to_json(), splits.preparation->to_json());
  EXPECT_EQ(saved.preparation->tokenizer()->json(), framed_letters);
  EXPECT_EQ(answers(saved, "c\n", "new.txt"), (Matrix{{0, 4, 1, -1, -1, 0, 0, 0, 0, 0, 0}}));
}

TEST_F(CsvEncoded, TheContextHoldsTheLongestTextUpToTheModelsLimit) {
  const auto table = [](int letters) { return "t,y\nb,no\n" + std::string(letters, 'a') + ",yes\n"; };
  const data::Splits fitted = read(table(70), "text = 't'");
  EXPECT_EQ(context_of(fitted), 80);
  EXPECT_THAT(fitted.train->notes(), IsEmpty());
  EXPECT_EQ(read(table(70), "text = 't'\ncontext = 80").train->fingerprint(), fitted.train->fingerprint());
  EXPECT_EQ(context_of(read(table(500), "text = 't'")), 100);
  folder.write("v.csv", "t,y\n" + std::string(90, 'c') + ",no\n");
  EXPECT_EQ(context_of(read(table(3), "text = 't'\nvalid = 'v.csv'")), 96);
  for (const std::string context : {"2", "101"}) {
    EXPECT_THAT(fault(table(3), "text = 't'\ncontext = " + context), HasSubstr("expected from 3 up to 100"));
  }
}

TEST_F(CsvEncoded, APairOfTextsIsOneInputWhoseSecondHalfHasTheOtherType) {
  const data::Splits splits = read("q,r,y\na,bc,0.5\nb,a,1.5\n", "text = ['q', 'r']\ncontext = 6");
  EXPECT_THAT(matrix_of(*splits.train)[0], ElementsAre(0, 2, 1, 3, 4, 1, 0, 0, 0, 1, 1, 1, 0.5));
  const data::Splits saved{.preparation = detail::csv_preparation(splits.preparation->to_json(), "saved")};
  EXPECT_EQ(answers(saved, "r,q\na,b\n"), (Matrix{{0, 3, 1, 2, 1, -1, 0, 0, 0, 1, 1, 0, 0}}));
  EXPECT_THAT(fault_of([&] { answers(saved, "ab\n", "new.txt"); }), HasSubstr(R"(new.txt:1: there is no column "q")"));
  EXPECT_THAT(fault("q,r,y\na,,no\nb,,yes\n", "text = ['q', 'r']"), HasSubstr(R"(column "r" holds no text)"));
  EXPECT_THAT(fault("q,r,y\na,b,no\n", "text = ['q', 'r', 'y']"), HasSubstr("or two for a pair of texts"));
  published.reset();
  EXPECT_THAT(fault("q,r,y\na,b,no\n", "text = ['q', 'r']"), HasSubstr("a pair of texts needs a pretrained encoder"));
}

TEST_F(CsvEncoded, AModelThatIsTrainedFurtherKeepsItsClassesAndTakesLongerTextsUnderAnotherName) {
  const data::Splits first = read("t,y\na,k\nb,l\nc,m\n", "text = 't'");
  folder.write("next.csv", "body,y\nb,m\n" + std::string(70, 'a') + ",k\n");
  const data::Splits next = read_file("next.csv", "text = 'body'", first.preparation.get());
  EXPECT_EQ(context_of(next), 80);
  EXPECT_EQ(next.train->identity(0)->content, first.train->identity(1)->content);  // So a learnt text is recognised.
  EXPECT_THAT(next.preparation->signature().classes, ElementsAre("k", "l", "m"));
}

}  // namespace
}  // namespace troupe::test
