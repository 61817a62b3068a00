// What a person is told of a job's data.

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/system/harness/fixture.hpp"

namespace troupe::test {
namespace {

class Showing : public JobTest {
 protected:
  /// Three sizes and their verdicts, of which one would set a terminal's title.
  void use_table() {
    std::string table = "size,verdict\n";
    for (int i = 0; i < 30; ++i) table += fmt::format("{}.5,{}\n", i % 3, i % 3 == 0 ? "small" : "big\x1b]0;title\x07");
    write_file(folder_ / "sizes.csv", table);
    job_ = {{"model.kind", "'mlp'"},     {"data.kind", "'csv'"}, {"data.path", "'sizes.csv'"},
            {"data.label", "'verdict'"}, {"train.batch", "8"},   {"train.steps", "2"}};
  }

  std::vector<nlohmann::json> shown(const std::string& samples) {
    Process& command = troupe({"show", job_file(), "--json", "--samples", samples});
    expect_exit(command, exit_finished);
    std::vector<nlohmann::json> lines;
    std::istringstream output(command.output());
    for (std::string line; std::getline(output, line);) {
      if (line.starts_with('{')) lines.push_back(nlohmann::json::parse(line));
    }
    return lines;
  }
};

TEST_F(Showing, ARowIsShownStandardisedWithItsLabel) {
  use_table();
  const auto rows = shown("2");
  ASSERT_EQ(rows.size(), 2);
  EXPECT_NEAR(rows[0]["input"][0].get<double>(), -1.22, 0.03);  // -1 / sqrt(2 / 3)
  EXPECT_EQ(rows[0]["label"], "small");
  EXPECT_NEAR(rows[1]["input"][0].get<double>(), 0, 1e-6);
  EXPECT_EQ(shown("99").size(), 30);
  expect_exit(troupe({"show", job_file()}), exit_finished, {"30 samples to train on, and none held out", "\"small\""});
}

TEST_F(Showing, TheJobThatInitWritesReadsLongTextsWhole) {
  std::string table = "text,label\n";
  for (int i = 0; i < 20; ++i) {
    for (int word = 0; word < 80; ++word) table += "word ";
    table += fmt::format("{},{}\n", i, i % 2 == 0 ? "yes" : "no");
  }
  write_file(folder_ / "long.csv", table);
  prefix_ = {"env", "--chdir", folder_};
  expect_exit(troupe({"init", "text-classifier", "long.toml"}), exit_finished);
  expect_exit(troupe({"show", "long.toml", "--set", "data.path=long.csv"}), exit_finished, {"up to 96 tokens"});
}

TEST_F(Showing, DocumentsAreShownOneByOneInTheirOrder) {
  write_file(folder_ / "notes.jsonl", "{\"text\": \"ab\"}\n{\"text\": \"cdefghijklm\"}\n");
  job_ = {{"model.kind", "'gpt2'"},
          {"model.context", "8"},
          {"data.kind", "'text'"},
          {"data.path", "'notes.jsonl'"},
          {"train.batch", "1"}};
  prefix_ = {"env", "XDG_CACHE_HOME=" + (folder_ / "cache").string()};
  const auto documents = shown("2");
  ASSERT_EQ(documents.size(), 2);
  EXPECT_THAT(documents[0]["tokens"].get<std::vector<int>>(), testing::ElementsAre('a', 'b', '\n', '\n'));
  EXPECT_EQ(documents[0]["trained"], std::vector(4, true));
  EXPECT_EQ(documents[1]["tokens"].size(), 8);
  EXPECT_EQ(documents[1]["tokens"][0], 'c');
}

TEST_F(Showing, ConversationsAndPairsAreShownWithWhatIsTrained) {
  write_file(folder_ / "talk.csv", "prompt,completion,chosen,rejected\nwhy,so,yes,no\nhow,thus,yes,no\n");
  write_file(folder_ / "plain.jinja", "{% for m in messages %}{{ m.content + eos_token }}{% endfor %}");
  job_ = {{"model.kind", "'llama'"},
          {"data.kind", "'chat'"},
          {"data.path", "'talk.csv'"},
          {"data.template", "'plain.jinja'"},
          {"train.batch", "1"}};
  constexpr int end = 4;  // What ends a turn where tokens are bytes.
  const auto conversations = shown("9");
  ASSERT_EQ(conversations.size(), 2);
  EXPECT_EQ(conversations[0]["tokens"], std::vector<int>({'w', 'h', 'y', end, 's', 'o', end}));
  EXPECT_EQ(conversations[0]["trained"], std::vector({false, false, false, false, true, true, true}));
  expect_exit(troupe({"show", job_file()}), exit_finished, {R"(given    "how)", R"(trained  "thus)"});

  job_["data.kind"] = "'preferences'";
  EXPECT_EQ(shown("1").at(0)["rejected"]["tokens"], std::vector<int>({'w', 'h', 'y', end, 'n', 'o', end}));
}

TEST_F(Showing, ALabelCannotCommandATerminalAndReachesAFileUnchanged) {
  use_table();
  job_["train.steps"] = "100";
  job_["optimizer.lr"] = "0.01";
  const RunFolder run = trained(1);
  const std::string predict = fmt::format("{} predict {} {}", (program_folder() / "troupe").string(), run.path.string(),
                                          (folder_ / "sizes.csv").string());
  expect_exit(start({"sh", "-c", predict}), exit_finished, {"big\x1b]0;title\x07"});
  Process& on_terminal = start({"script", "--quiet", "--return", "--command", predict, "/dev/null"});
  expect_exit(on_terminal, exit_finished, {R"(big\x1b]0;title\x07)"});
  EXPECT_THAT(on_terminal.output(), testing::Not(testing::HasSubstr("\x1b")));
}

TEST_F(Showing, AFilesNameInTheCauseOfAFailureCannotCommandATerminal) {
  write_file(folder_ / "status.json", R"({"state": "failed", "step": 1, "last_step": 2, "pid": 1, "coordinator": "",
    "metrics": "", "workers": [], "message": "cannot read \u001b[2J.png"})");
  expect_exit(troupe({"status", folder_.string()}), exit_finished, {R"(cannot read \x1b[2J.png)"});
}

}  // namespace
}  // namespace troupe::test
