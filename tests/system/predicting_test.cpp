// What `troupe predict` can be asked for.

#include <fmt/format.h>

#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/system/harness/fixture.hpp"

namespace troupe::test {
namespace {

class Predicting : public DeviceTest {
 protected:
  /// The third of a range that x lies in is the class, and the tags say whether it is big and whether it is red.
  Predicting() {
    std::string table = "id,x,colour,label,tags\n";
    for (int i = 0; i < 300; ++i) {
      table += fmt::format("{:04},{}.5,{},{},{};{}\n", i, i, i % 2 == 0 ? "red" : "blue",
                           std::array{"low", "=mid", "top"}[i / 100], i >= 150 ? "big" : "", i % 2 == 0 ? "red" : "");
    }
    write_file(folder_ / "table.csv", table);
    write_file(folder_ / "new.csv", "id,x,colour,label\n007,20,blue,low\n=A1,150,red,\n\"1e5,\"\"\",280,red,top\n");
    job_ = {{"model.kind", "'mlp'"},
            {"data.kind", "'csv'"},
            {"data.path", "'table.csv'"},
            {"data.label", "'label'"},
            {"data.ignore", "['id', 'tags']"},
            {"train.batch", "30"},
            {"train.epochs", "30"},
            {"optimizer.lr", "0.02"}};
  }

  Process& predict(const Words& flags, const std::string& input = "new.csv") {
    return troupe(Words{"predict", model_, folder_ / input, "--device", device_} + flags);
  }

  std::string answer(const Words& flags, const std::string& input = "new.csv") {
    Process& command = predict(flags, input);
    expect_exit(command, exit_finished);
    return command.output();
  }

  std::vector<nlohmann::json> objects(const Words& flags, const std::string& input = "new.csv") {
    std::istringstream lines(answer(Words{"--format", "jsonl"} + flags, input));
    std::vector<nlohmann::json> rows;
    for (std::string line; std::getline(lines, line);) rows.push_back(nlohmann::json::parse(line));
    return rows;
  }

  std::filesystem::path model_;
};

TROUPE_ON_EACH_DEVICE(Predicting);

TEST_P(Predicting, GivesEveryProbabilityOrTheTopFewBesideTheColumnsThatItKeeps) {
  model_ = trained(1).path;
  EXPECT_THAT(
      answer({"--keep", "id", "--keep", "label", "--probabilities"}),
      testing::MatchesRegex("line,id,input_label,label,probability,probability_=mid,probability_low,probability_top\n"
                            "2,007,low,low(,[-.0-9e]+){4}\n"
                            "3,'=A1,,'=mid(,[-.0-9e]+){4}\n"
                            "4,\"1e5,\"\"\",top,top(,[-.0-9e]+){4}\n"));
  EXPECT_THAT(answer({"--top", "2"}),
              testing::ContainsRegex("^line,label,probability,label_2,probability_2\n2,low,[^,]+,'=mid,"));

  const auto all = objects({"--probabilities", "--keep", "id"});
  const auto top = objects({"--top", "9"});
  ASSERT_EQ(all.size(), 3);
  EXPECT_EQ(all[0]["id"], "007");
  EXPECT_EQ(all[1]["id"], "=A1");
  for (std::size_t row = 0; row < all.size(); ++row) {
    ASSERT_EQ(top[row]["top"].size(), 3);
    EXPECT_EQ(top[row]["top"][0]["label"], all[row]["label"]);
    double total = 0;
    for (double before = 1; const nlohmann::json& entry : top[row]["top"]) {
      EXPECT_EQ(entry["probability"], all[row]["probabilities"][entry["label"].get<std::string>()]);
      EXPECT_LE(entry["probability"], before);
      total += before = entry["probability"];
    }
    EXPECT_NEAR(total, 1, 1e-6);
  }
  expect_exit(predict({"--keep", "ids"}), exit_bad_input,
              {R"(new.csv:1: there is no column "ids"; did you mean "id"?)"});
}

TEST_P(Predicting, ItsProbabilitiesGiveTheLossOfEvalAndItsEmbeddingsAreInTheOrderOfItsAnswers) {
  job_["model.hidden"] = "[8]";
  job_["train.epochs"] = "2";
  model_ = trained(1).path;
  const auto rows = objects({"--probabilities", "--keep", "label", "--embeddings", folder_ / "all.npy"}, "table.csv");
  ASSERT_EQ(rows.size(), 300);
  double loss = 0;
  for (const auto& row : rows)
    loss -= std::log(row["probabilities"][row["input_label"].get<std::string>()].get<double>());
  Process& eval = troupe({"eval", model_, "--data", folder_ / "table.csv", "--json", "--device", "cpu"});
  expect_exit(eval, exit_finished);
  EXPECT_NEAR(nlohmann::json::parse(eval.output())["loss"], loss / 300, 1e-3);

  write_file(folder_ / "last.csv", "x,colour\n299.5,blue\n");
  answer({"--embeddings", folder_ / "last.npy"}, "last.csv");
  const std::string all = read_file(folder_ / "all.npy");
  const std::string last = read_file(folder_ / "last.npy");
  std::array<std::array<float, 8>, 2> ends{};
  ASSERT_EQ(all.size(), 128 + (300 * sizeof ends[0]));
  ASSERT_EQ(last.size(), 128 + sizeof ends[0]);
  EXPECT_THAT(all.substr(10, 118),
              testing::StartsWith("{'descr': '<f4', 'fortran_order': False, 'shape': (300, 8), }"));
  std::memcpy(ends[0].data(), &all[all.size() - sizeof ends[0]], sizeof ends[0]);
  std::memcpy(ends[1].data(), &last[128], sizeof ends[0]);
  EXPECT_THAT(ends[0], testing::Pointwise(testing::FloatNear(1e-3), ends[1]));
  EXPECT_THAT(ends[0], testing::Contains(testing::Ne(0)));

  expect_exit(predict({"--embeddings", folder_ / "new.csv"}), exit_bad_input, {"must end in .npy"});
  write_file(folder_ / "bad.csv", "x,colour\nmany,blue\n");
  expect_exit(predict({"--embeddings", folder_ / "all.npy"}, "bad.csv"), exit_bad_input, {"bad.csv:2:"});
  EXPECT_TRUE(read_file(folder_ / "all.npy") == all);
}

TEST_P(Predicting, SeveralLabelsComeBackAsTheyWereWrittenAndANumberHasNoProbabilities) {
  job_["data.label"] = "'tags'";
  job_["data.label_separator"] = "';'";
  job_["data.ignore"] = "['id', 'label']";
  model_ = trained(1).path;
  write_file(folder_ / "new.csv", "x,colour\n10,blue\n10,red\n290,red\n");
  EXPECT_EQ(answer({}), "line,labels\n2,\n3,red\n4,\"big;red\"\n");
  const nlohmann::json both = objects({"--probabilities"}).at(2);
  EXPECT_EQ(both["labels"], nlohmann::json({"big", "red"}));
  EXPECT_GT(both["probabilities"]["big"].get<double>() + both["probabilities"]["red"].get<double>(), 1.5);

  job_.erase("data.label_separator");
  job_["data.label"] = "'x'";
  job_["data.ignore"] = "['id', 'label', 'tags']";
  job_["train.epochs"] = "1";
  model_ = trained(1).path;
  expect_exit(predict({"--top", "2"}), exit_bad_input, {"this one predicts a number"});
}

TEST_P(Predicting, OnlyATerminalGetsAProgressBar) {
  job_["train.epochs"] = "1";
  model_ = trained(1).path;
  const std::string plain = answer({}, "table.csv");
  EXPECT_THAT(plain, testing::Not(testing::HasSubstr("\r")));
  const std::string command = fmt::format("{0}/troupe predict {1} {2}/table.csv --device {3} > {2}/answers.csv",
                                          program_folder().string(), model_.string(), folder_.string(), device_);
  expect_exit(start({"script", "--quiet", "--return", "--command", command, "/dev/null"}), exit_finished,
              {"85%  256 answered"});
  EXPECT_EQ(read_file(folder_ / "answers.csv"), plain);
}

}  // namespace
}  // namespace troupe::test
