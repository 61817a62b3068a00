// A job that goes on from an earlier run is not scored on what that has trained on.

#include "troupe/data/detail/earlier_run.hpp"

#include <fmt/format.h>

#include "tests/data/csv_fixture.hpp"
#include "tests/data/image_fixture.hpp"
#include "tests/data/text_fixture.hpp"
#include "troupe/core/detail/file.hpp"
#include "troupe/core/detail/hash.hpp"

namespace troupe::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class AfterARun : public Text, public testing::WithParamInterface<std::string> {
 protected:
  std::string name(const std::string& stem) const {
    return stem + (GetParam() == "table" ? ".csv" : GetParam() == "text" ? ".jsonl" : "");
  }

  /// The samples from `first` to `last`, which may lie before it.
  void write(const std::string& stem, int first, int last) const {
    std::filesystem::remove_all(folder.path() / name(stem));
    std::string lines = GetParam() == "table" ? "x,y\n" : "";
    for (int place = 0; place <= std::abs(last - first); ++place) {
      const int i = first < last ? first + place : first - place;
      lines += GetParam() == "table" ? fmt::format("{}.5,k{}\n", i, i % 2) : fmt::format("{{\"text\":\"<{}>\"}}\n", i);
      if (GetParam() == "images")
        folder.write(fmt::format("{}/k{}/{:03}.png", stem, i % 2, place), Picture::plain(i).png());
    }
    if (GetParam() != "images") folder.write(name(stem), lines);
  }

  /// Reads a job's data as `troupe train` does, and leaves what its run would.
  data::Splits train(const std::string& run, const std::string& stem, const std::string& valid = "0.2",
                     const std::string& from = "", int edition = 2) {
    const Config config = job(fmt::format("data.path = '{}'\ndata.label = 'y'\n{}\nedition = {}\n{}", name(stem),
                                          valid.empty() ? "" : "data.valid = " + valid, edition,
                                          from.empty() ? "" : "model.from = '" + from + "'"));
    if (!from.empty()) config.path("model.from");
    detail::use_edition(config.get<int>("edition"));
    const data::Preparation* const first = preparations_[from].get();
    data::Splits splits =
        detail::read_after_run(from.empty() ? Path() : folder.path() / from, config, [&](const Config& keys) {
          if (GetParam() == "table") return detail::read_csv(keys, first);
          return GetParam() == "text" ? detail::read_text(keys, 4, {}) : detail::read_images(keys, {.size = 4}, first);
        });
    const std::uint64_t fingerprint =
        detail::derive(splits.train->fingerprint(), splits.valid ? splits.valid->fingerprint() : 0);
    folder.write(run + "/run.json", fmt::format(R"({{"data": {}}})", fingerprint));
    folder.write(run + "/job.toml", config.to_toml());
    std::filesystem::remove(folder.path() / run / "learnt.bin");
    if (edition > 1) folder.write(run + "/learnt.bin", detail::record_of_learnt(config, *splits.train));
    preparations_[run] = splits.preparation;
    return splits;
  }

  std::string fault_after(const std::string& from, const std::string& stem, const std::string& valid = "0.2") {
    return refusal([&] { train("refused", stem, valid, from); });
  }

 private:
  std::map<std::string, std::shared_ptr<const data::Preparation>> preparations_;
};

using AfterARunOnATable = AfterARun;
INSTANTIATE_TEST_SUITE_P(, AfterARunOnATable, testing::Values("table"));

TEST_P(AfterARunOnATable, HoldingOutByTimeWhatARunHasLearntIsRefused) {
  write("old", 1, 100);
  const std::string by_time = "0.2\ndata.time = 'x'";
  for (const int edition : {1, 2}) {
    train("a", "old", "0.2", "", edition);
    EXPECT_THAT(fault_after("a", "old", by_time), HasSubstr("was trained on some that this fraction holds out"));
  }
  const Matrix held = matrix_of(*train("b", "old", by_time).valid);
  EXPECT_EQ(matrix_of(*train("c", "old", by_time, "b").valid), held);
  EXPECT_THAT(fault_after("b", "old"), HasSubstr("was trained on some that this fraction holds out"));
}

TEST_P(AfterARun, TheSameDataIsSplitAsItWasWhereverItLiesNow) {
  for (const int edition : {1, 2}) {
    write("old", 1, 100);
    const Matrix held = matrix_of(*train("a", "old", "0.2", "", edition).valid);
    EXPECT_EQ(matrix_of(*train("b", "old", "0.2", "a").valid), held) << edition;
    std::filesystem::rename(folder.path() / name("old"), folder.path() / name(fmt::format("moved{}", edition)));
    EXPECT_EQ(matrix_of(*train("c", fmt::format("moved{}", edition), "0.2", "b").valid), held) << edition;
    EXPECT_THAT(fault_after("c", fmt::format("moved{}", edition), "0.3"),
                HasSubstr("data.valid is 0.3, expected at most 0.2"));
  }
}

TEST_P(AfterARun, DataThatHasChangedNeedsValidationDataOfItsOwn) {
  write("new", 150, 160);
  for (const int edition : {1, 2}) {
    for (const auto& [first, last] : {std::pair(110, 11), std::pair(1, 110)}) {
      write("old", 11, 110);
      train("a", "old", "0.2", "", edition);
      write("old", first, last);
      EXPECT_THAT(fault_after("a", "old"),
                  AllOf(HasSubstr("expected a file or folder"), HasSubstr("is no longer as the run")));
      EXPECT_TRUE(train("b", "old", "'" + name("new") + "'", "a").valid);
    }
  }
}

TEST_P(AfterARun, AFractionOfWhatItHasTrainedOnIsRefusedUnderAnyName) {
  write("old", 1, 100);
  write("sorted", 100, 1);
  train("first", "old", "0.2", "", 1);
  EXPECT_THAT(fault_after("first", "sorted"), HasSubstr("was trained on some that this fraction holds out"));
  train("all", "old", "");
  EXPECT_THAT(fault_after("all", "sorted"), HasSubstr("was trained on some that this fraction holds out"));
  EXPECT_THAT(fault_after("all", "old"), HasSubstr("held out no fraction of this data"));
}

TEST_P(AfterARun, ValidationDataThatItHasTrainedOnIsRefused) {
  write("old", 1, 100);
  write("new", 101, 200);
  write("part", 20, 60);
  train("a", "old");
  EXPECT_THAT(fault_after("a", "new", "'" + name("part") + "'"), HasSubstr("some that this job evaluates on"));
}

TEST_P(AfterARun, WhatRunsBeforeItHaveTrainedOnIsRefusedToo) {
  write("old", 1, 100);
  write("new", 101, 200);
  write("sorted", 100, 1);
  train("a", "old", "", "", 1);
  train("b", "new", "0.2", "a");
  EXPECT_THAT(fault_after("b", "sorted"), HasSubstr("/a was trained on some"));

  train("a", "old", "");
  train("b", "new", "0.2", "a");
  std::filesystem::remove_all(folder.path() / "a");
  EXPECT_THAT(fault_after("b", "sorted"), AllOf(HasSubstr("a run before"), HasSubstr("about 100% of them")));
}

TEST_P(AfterARun, WhatItHasTrainedOnIsKnownAfterItsFilesAreGone) {
  write("old", 101, 200);
  write("grown", 250, 101);
  write("new", 1, 100);
  train("a", "old");
  std::filesystem::remove_all(folder.path() / name("old"));
  EXPECT_THAT(fault_after("a", "grown", "0.5"), HasSubstr("was trained on some that this fraction holds out"));
  EXPECT_TRUE(train("b", "new", "0.2", "a").valid);
}

TEST_P(AfterARunOnATable, ItsRecordStaysSmallAndStillFindsATenthOfTheHeldOutRows) {
  write("old", 1, 600'000);
  write("new", 600'001, 602'000);
  write("mixed", 599'801, 601'800);
  train("a", "old", "");
  EXPECT_LT(file_size(folder.path() / "a/learnt.bin"), 2'100'000);
  EXPECT_TRUE(train("b", "new", "0.5", "a").valid);
  EXPECT_THAT(fault_after("a", "mixed", "0.5"), HasSubstr("was trained on some"));
}

TEST_P(AfterARunOnATable, RowsThatRepeatByChanceAreToldFromTheOldFile) {
  const auto draw = [&](const std::string& stem, int rows, std::uint64_t values, std::uint64_t seed) {
    std::string lines = "x,y\n";
    for (int row = 0; row < rows; ++row) {
      const std::uint64_t word = detail::derive(seed, row);
      const bool is_common = seed % 2 == 0 && row % 7 == 0;
      lines += fmt::format("{}.5,k{}\n", word % (is_common ? 20 : values), word >> 63);
    }
    folder.write(name(stem), lines);
  };
  for (std::uint64_t seed = 0; const int rows : {200, 500, 5000}) {
    for (const std::uint64_t values : {50, 1000, 3000, 10'000, 30'000, 200'000}) {
      for (const int new_rows : {200, 2000}) {
        draw("old", rows, values, ++seed);
        draw("new", new_rows, values, seed + 1000);
        train("a", "old");
        EXPECT_EQ(fault_after("a", "new"), "(accepted)") << rows << " " << values << " " << new_rows;
        if (std::cmp_less(values, 3 * rows)) continue;
        EXPECT_THAT(fault_after("a", "new", "'old.csv'"), HasSubstr("was trained on some")) << rows << " " << values;
      }
    }
  }
}

TEST_P(AfterARunOnATable, ADamagedRecordIsNamed) {
  write("old", 1, 100);
  write("new", 101, 200);
  train("a", "old");
  const std::string whole = detail::read_file(folder.path() / "a/learnt.bin", 1 << 20);
  std::string flipped = whole;
  flipped[100] ^= 1;
  for (const std::string& bytes : {std::string(), whole.substr(0, 5), whole.substr(0, 200), flipped}) {
    folder.write("a/learnt.bin", bytes);
    EXPECT_THAT(fault_after("a", "new"), HasSubstr("learnt.bin is damaged"));
  }
}

TEST_P(AfterARun, OtherDataIsSplitAnewAndNeedsNothingOfTheOld) {
  write("old", 1, 100);
  write("new", 101, 200);
  train("a", "old", "0.2", "", 1);
  const Matrix held = matrix_of(*train("b", "new", "0.2", "a").valid);
  std::filesystem::remove_all(folder.path() / name("old"));
  EXPECT_EQ(matrix_of(*train("b", "new", "0.2", "a").valid), held);
}

TEST_P(AfterARunOnATable, ANameOnTheHubStaysAName) {
  write("old", 1, 100);
  const Config config = job("data = {path = 'old.csv', label = 'y', valid = 0.2}\nmodel.from = 'owner/model'");
  const data::Splits splits =
      detail::read_after_run({}, config, [](const Config& keys) { return detail::read_csv(keys, nullptr); });
  EXPECT_THAT(detail::record_of_learnt(config, *splits.train), testing::Not(testing::IsEmpty()));
  EXPECT_EQ(config.get<std::string>("model.from"), "owner/model");
}

using TextAfterARun = Text;

TEST_F(TextAfterARun, IsKnownAgainWhenItsLinesAreCutUpOrSorted) {
  const auto job_on = [&](const std::string& name, int first, int last, const std::string& start = "") {
    std::string lines;
    for (int i = first; i != last; i += first < last ? 1 : -1) {
      lines +=
          fmt::format("{}{:x} {:x} {:x}\n", start, detail::derive(i, 1), detail::derive(i, 2), detail::derive(i, 3));
    }
    folder.write(name, lines);
    return job(fmt::format("edition = 2\ndata = {{path = '{}', valid = 0.2}}", name));
  };
  const auto read = [](const Config& keys) { return detail::read_text(keys, 4, {}); };
  const auto after_run = [&](const Config& keys) { return detail::read_after_run(folder.path() / "a", keys, read); };
  const std::string form = "Every line of both texts begins with these very words: ";
  for (const std::string& start : {form, std::string()}) {
    const Config first = job_on("old.txt", 0, 100, start);
    read(first);
    folder.write("a/job.toml", first.to_toml());
    EXPECT_TRUE(after_run(job_on("other.txt", 100, 200, start)).valid);
  }
  EXPECT_THAT(refusal([&] { after_run(job_on("head.txt", 0, 30)); }), HasSubstr("was trained on some"));
  EXPECT_THAT(refusal([&] { after_run(job_on("sorted.txt", 99, -1)); }), HasSubstr("was trained on some"));

  const std::string once = detail::read_file(folder.path() / "old.txt", 1 << 20);
  folder.write("old.txt", once + once + once);
  EXPECT_THAT(refusal([&] { after_run(job_on("head.txt", 0, 30)); }), HasSubstr("was trained on some"));
}

INSTANTIATE_TEST_SUITE_P(, AfterARun, testing::Values("table", "images", "text"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace troupe::test
