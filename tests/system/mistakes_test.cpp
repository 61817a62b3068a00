// A classifier's confusion matrix and worst mistakes, against what `troupe predict` says of the same rows.

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <random>
#include <sstream>

#include "tests/system/harness/fixture.hpp"
#include "tests/system/harness/scrape.hpp"

namespace troupe::test {
namespace {

using nlohmann::json;
using testing::HasSubstr;

class Mistakes : public DeviceTest {
 protected:
  /// A table of two classes that overlap, with a cell of two lines now and then.
  void SetUp() override {
    DeviceTest::SetUp();
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
    std::string table = "size,shape,kind\n";
    for (int row = 0, line = 2; row < 900; ++row) {
      const std::string size = fmt::format("{}.{:03}", (random() % 8) + (row % 2 == 0 ? 0 : 3), row);
      const bool is_tall = row % 100 == 0;
      rows_[line] = {size, row % 2 == 0 ? "<b>small" : "private"};
      table += fmt::format("{},{},{}\n", size, is_tall ? "\"very\ntall\"" : "round", rows_[line].label);
      line += is_tall ? 2 : 1;
    }
    write_file(folder_ / "kinds.csv", table);
    job_ = {{"model.kind", "'mlp'"},  {"model.hidden", "[8]"}, {"data.kind", "'csv'"},
            {"data.label", "'kind'"}, {"data.valid", "0.5"},   {"data.path", "'kinds.csv'"},
            {"train.batch", "32"},    {"train.steps", "30"},   {"train.micro_batch", "7"},
            {"train.exact", "true"},  {"eval.every", "10"},    {"eval.metrics", "['confusion_matrix']"},
            {"optimizer.lr", "0.01"}};
    job_["cluster.dead_after"] = "'5min'";
  }

  static json mistakes_of(const RunFolder& run) { return json::parse(read_file(run.path / "mistakes.json")); }

  /// By line.
  std::map<int, json> predictions(const RunFolder& run) {
    Process& predict = start({"sh", "-c", R"("$0" predict "$1" "$2" --format jsonl 2>/dev/null)",
                              program_folder() / program_, run.path, folder_ / "kinds.csv"});
    EXPECT_EQ(predict.wait(), exit_finished);
    std::map<int, json> answers;
    std::istringstream lines(predict.output());
    auto row = rows_.begin();
    for (std::string line; std::getline(lines, line);) answers[row++->first] = json::parse(line);
    return answers;
  }

  struct Row {
    std::string size;
    std::string label;
  };
  std::map<int, Row> rows_;  ///< By line.
};
TROUPE_ON_EACH_DEVICE(Mistakes);

TEST_P(Mistakes, EachIsFoundAtItsLineAndAnyWorkersFindTheSame) {
  const RunFolder run = trained(1);
  const json found = mistakes_of(run);
  const std::map<int, json> answers = predictions(run);
  ASSERT_EQ(found.at("mistakes").size(), 50);
  const std::string file = (folder_ / "kinds.csv:").string();
  double worse = 1;
  for (const json& mistake : found.at("mistakes")) {
    const std::string place = mistake.at("place");
    ASSERT_THAT(place, testing::StartsWith(file));
    const int line = std::stoi(place.substr(file.size()));
    EXPECT_THAT(mistake.at("excerpt").get<std::string>(), HasSubstr("size: " + rows_.at(line).size));
    EXPECT_EQ(mistake.at("label"), rows_.at(line).label);
    EXPECT_EQ(mistake.at("prediction"), answers.at(line).at("label"));
    EXPECT_NE(mistake.at("prediction"), mistake.at("label"));
    const double probability = mistake.at("probability");
    EXPECT_NEAR(probability, answers.at(line).at("probability").get<double>(), 1e-3);
    EXPECT_LE(probability, std::exchange(worse, probability) + 1e-6);
  }

  const std::string log = read_file(run.path / "log.jsonl");
  const std::size_t last = log.rfind(R"({"event":"eval")");
  json counted{{0, 0}, {0, 0}};
  for (const json& each : found.at("classes")) {
    const int number = each.at("number");
    counted[number][number] = each.at("right");
  }
  for (const std::array<int, 3> cell : found.at("confusions")) counted[cell[0]][cell[1]] = cell[2];
  EXPECT_EQ(counted, json::parse(log.substr(last, log.find('\n', last) - last)).at("confusion_matrix"));

  EXPECT_EQ(mistakes_of(trained(3)), found);
  job_["train.strategy"] = "'fully_sharded'";
  EXPECT_EQ(mistakes_of(trained(2)), found);
}

TEST_P(Mistakes, TheyAreOnThePageAfterAResumeAndNeverInAScrape) {
  ASSERT_EQ(train(run_, 1).wait(), exit_finished);
  job_["train.steps"] = job_["eval.every"] = "1000000000";
  Process& job = train(run_, 1);
  await_training(job, 1);
  const std::string url = run_.status().metrics;
  const std::string page = http_get(url.substr(0, url.rfind("metrics")));
  EXPECT_THAT(page, testing::AllOf(HasSubstr(R"("mistakes":{"step":30,)"), HasSubstr(R"("\u003cb>small")")));
  EXPECT_THAT(Scrape(run_).text, testing::Not(testing::ContainsRegex("private|small|kinds")));
}

TEST_P(Mistakes, UnderEarlyStoppingTheyAreThoseOfTheModelThatIsKept) {
  job_["train.steps"] = "1000000000";
  job_["eval.stop_on"] = "'loss'";
  job_["optimizer.lr"] = "0.3";
  const RunFolder run = trained(1);
  EXPECT_EQ(mistakes_of(run).at("step"), std::ranges::min(run.events("eval"), {}, &Event::loss).step);
}

/// A BMP file of 4 x 4 pixels in one shade. It is run-length encoded, so a cut shows only when it is decoded.
std::string plain_image(std::uint32_t shade) {
  const std::array<std::uint32_t, 19> words{78, 0, 58, 40, 4,    4, 1 + (8 << 16), 1, 20, 0, 0, 1, 0, shade * 0x010101,
                                            4,  4, 4,  4,  0x100};
  return "BM" + std::string(reinterpret_cast<const char*>(words.data()), sizeof words);
}

TEST_P(Mistakes, AnImageIsNamedRightlyThoughOthersBeforeItAreDamaged) {
  for (int i = 0; i < 24; ++i) {
    const std::filesystem::path side = folder_ / (i < 12 ? "train" : "valid");
    for (const std::string label : {"dark", "light"}) {
      std::filesystem::create_directories(side / label);
      const bool is_light = (label == "light") != (i == 20);
      const std::string image = plain_image(is_light ? 255 - i : i);
      write_file(side / label / fmt::format("{}.bmp", i), i == 13 ? image.substr(0, 63) : image);
    }
  }
  job_.erase("data.label");
  job_["data.kind"] = "'images'";
  job_["data.path"] = "'train'";
  job_["data.valid"] = "'valid'";
  job_["data.size"] = "4";
  job_["data.verify"] = "false";
  job_["train.steps"] = "10";
  const json found = mistakes_of(trained(2));
  EXPECT_EQ(found.at("samples"), 22);
  std::vector<std::string> places;
  for (const json& mistake : found.at("mistakes")) places.push_back(mistake.at("place"));
  EXPECT_THAT(places, testing::UnorderedElementsAre((folder_ / "valid/dark/20.bmp").string(),
                                                    (folder_ / "valid/light/20.bmp").string()));
}

}  // namespace
}  // namespace troupe::test
