#include <fmt/format.h>

#include "tests/data/text_fixture.hpp"
#include "troupe/core/detail/json.hpp"
#include "troupe/data/hold_out.hpp"

namespace troupe::test {
namespace {

namespace fs = std::filesystem;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

class HeldOutText : public Text {
 protected:
  using Documents = std::vector<std::string>;

  data::Splits split(const Documents& documents, const decltype(data::TextOptions::valid)& valid) const {
    return data::text({.path = folder.write("all.json", detail::Json(documents).dump()), .context = 3, .valid = valid});
  }

  static Documents documents_in(const data::Dataset& dataset) {
    const std::string text = text_in(dataset) + "\n\n";
    Documents documents;
    for (std::size_t at = 0; at < text.size(); at += documents.back().size() + 2) {
      documents.push_back(text.substr(at, text.find("\n\n", at) - at));
    }
    return documents;
  }

  static Documents numbered(int count) {
    Documents documents(count);
    for (int i = 0; i < count; ++i) documents[i] = fmt::format("{:03} text", i);
    return documents;
  }
};

TEST_F(HeldOutText, AFractionIsWholeDocumentsFromAllOver) {
  const data::Splits splits = split(numbered(500), 0.2);
  const Documents valid = documents_in(*splits.valid);
  Documents both;
  std::ranges::merge(documents_in(*splits.train), valid, std::back_inserter(both));
  EXPECT_EQ(both, numbered(500));
  EXPECT_EQ(valid.size(), 100);
  for (const char hundred : {'0', '1', '2', '3', '4'}) {
    EXPECT_GE(std::ranges::count(valid, hundred, [](const std::string& document) { return document[0]; }), 8);
  }
  EXPECT_THAT(splits.train->notes(),
              ElementsAre("500 documents with 4998 tokens", "held out 1000 tokens: 100 whole documents"));
}

TEST_F(HeldOutText, CopiesStayOnOneSide) {
  Documents documents;
  for (int copy = 0; copy < 4; ++copy) std::ranges::copy(numbered(40), std::back_inserter(documents));
  const data::Splits splits = split(documents, 0.25);
  const Documents valid = documents_in(*splits.valid);
  EXPECT_EQ(valid.size(), 40);
  for (const std::string& document : documents_in(*splits.train)) EXPECT_THAT(valid, testing::Not(Contains(document)));
  EXPECT_THAT(splits.train->notes(), Contains(HasSubstr("120 of 160 documents repeat another")));
}

TEST_F(HeldOutText, DocumentsThatAreTooLongToGoWholeGiveTheirEnds) {
  const data::Splits splits = split({"abcdefghij", "0123456789", "abcdefghij"}, 0.1);
  EXPECT_EQ(text_in(*splits.train), "abcdefghi012345678abcdefghi");
  EXPECT_EQ(text_in(*splits.valid), "ij\n\n9\n\nj");
  EXPECT_EQ(documents_in(*split({"abcdefghij", "0123456789"}, 0.4).valid).at(0).size(), 10);
}

TEST_F(HeldOutText, AToyOfOneDocumentManyTimesStillHasBothSides) {
  const data::Splits splits = split(Documents(50, "again"), 0.1);
  EXPECT_EQ(documents_in(*splits.train), Documents(45, "again"));
  EXPECT_EQ(documents_in(*splits.valid), Documents(5, "again"));
}

TEST_F(HeldOutText, CopiesOfValidationDocumentsAreNotTrainedOn) {
  const Path valid = folder.write("valid.jsonl", "{\"text\":\"two\"}\n{\"text\":\"new\"}");
  const data::Splits splits = split({"two", "one", "two", "three", "two"}, valid);
  EXPECT_THAT(documents_in(*splits.train), ElementsAre("one", "three"));
  EXPECT_THAT(documents_in(*splits.valid), ElementsAre("two", "new"));
  EXPECT_THAT(splits.train->notes(), Contains("left out 3 documents that data.valid has too"));
  EXPECT_THAT(refusal([&] { split({"new", "two"}, valid); }), HasSubstr("also in data.valid"));
}

TEST_F(HeldOutText, WhiteSpaceMakesNoOtherDocument) {
  const Path valid = folder.write("valid.jsonl", R"({"text": "one two"})");
  const data::Splits splits = split({"one two ", " one  two", "onetwo", "on etwo"}, valid);
  EXPECT_THAT(documents_in(*splits.train), ElementsAre("onetwo", "on etwo"));
}

TEST_F(HeldOutText, ValidationTextThatIsAPartOfTheTrainingTextIsRefused) {
  std::string all;
  for (int i = 0; i < 30'000; ++i) all += std::to_string(i) + " ";
  const Path valid = folder.write("valid.txt", all.substr(all.size() - 500));
  const auto read = [&](const std::string& text) {
    return data::text({.path = folder.write("train.txt", text), .context = 2, .valid = valid});
  };
  EXPECT_THAT(refusal([&] { read(all); }), HasSubstr("is also a part of data.path"));
  EXPECT_TRUE(read(all.substr(0, all.size() - 500)).valid);
}

TEST_F(HeldOutText, WhatValidNamesIsNeverTrainedOn) {
  const auto read = [&](const Path& path, const Path& valid) {
    return data::text({.path = folder.path() / path, .context = 2, .valid = folder.path() / valid}).train;
  };
  folder.write("apart/a.txt", "train");
  folder.write("all/a.txt", "train");
  const Path held = folder.write("all/held/b.txt", "held");
  fs::create_symlink(held, folder.path() / "all/link.txt");
  fs::create_hard_link(held, folder.path() / "all/hard.txt");
  fs::create_directory_symlink(held.parent_path(), folder.path() / "shortcut");
  for (const char* const valid : {"all/held/b.txt", "all/held", "all/link.txt", "shortcut", "apart/../all/held/"}) {
    EXPECT_EQ(text_in(*read("all", valid)), "train") << valid;
    EXPECT_EQ(read("all", valid)->fingerprint(), read("apart", valid)->fingerprint()) << valid;
  }
  for (const auto& paths : {std::pair("all", "all"), {"all/held", "all"}, {"all/link.txt", "all/hard.txt"}}) {
    EXPECT_THAT(refusal([&] { read(paths.first, paths.second); }), HasSubstr("all of it is in data.valid"));
  }
}

TEST_F(HeldOutText, WindowsThatAProgramHasSplitStayInTheirPlaces) {
  const data::Splits splits = data::hold_out(split({"abcdefghijklm"}, {}), 0.5);
  EXPECT_EQ(splits.train->size(), 2);
  EXPECT_EQ(windows(*splits.train, 1), windows(*splits.train));
}

TEST_F(HeldOutText, TheFirstEditionHoldsOutTheEndAndTrainsOnAllElse) {
  detail::use_edition(1);
  const Path file = folder.write("a.jsonl", "{\"text\":\"abc\"}\n{\"text\":\"abc\"}\n{\"text\":\"defghijklm\"}\n");
  const data::Splits splits = data::text({.path = file, .context = 3, .valid = 0.6});
  EXPECT_EQ(text_in(*splits.train), "abc\n\nabc");
  EXPECT_EQ(text_in(*splits.valid), "c\n\ndefghijklm");
  EXPECT_EQ(text_in(*data::text({.path = file, .context = 3, .valid = file}).train), "abc\n\nabc\n\ndefghijklm");
}

}  // namespace
}  // namespace troupe::test
