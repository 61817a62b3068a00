// troupe compare. tests/system/outside_readers.py has a browser show its page.

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "tests/system/harness/fixture.hpp"

namespace troupe::test {
namespace {

using nlohmann::json;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class Comparing : public JobTest {
 protected:
  std::string compared(const Words& arguments) {
    Process& command = troupe(Words{"compare"} + arguments);
    EXPECT_EQ(command.wait(), exit_finished);
    return command.output();
  }
};

TEST_F(Comparing, ShowsTheKeysThatDifferAndTheLastAndBestScores) {
  job_["train.steps"] = "14";
  job_["eval.every"] = "2";
  const RunFolder first = trained(1);
  job_["train.steps"] = "20";
  job_["optimizer.lr"] = "0.3";
  job_["eval.metrics"] = "['f1']";
  job_.erase("train.clip");
  ASSERT_EQ(train(run_, 1, {"--from", first.path}).wait(), exit_finished);

  const json all = json::parse(compared({first.path, run_.path, "--json"}));
  EXPECT_EQ(all.at("keys"), json({"eval.metrics", "optimizer.lr", "train.clip", "train.steps"}));
  const json& second = all.at("runs").at(1);
  EXPECT_EQ(second.at("job"),
            json::parse(R"({"eval.metrics": ["f1"], "optimizer.lr": 0.3, "train.clip": null, "train.steps": 20})"));
  EXPECT_EQ(second.at("origin").at("step"), 14);
  EXPECT_FALSE(all.at("runs").at(0).at("scores").contains("f1"));
  const Event best = std::ranges::min(run_.events("eval"), {}, &Event::loss);
  ASSERT_LT(best.step, 20);
  EXPECT_EQ(second.at("scores").at("loss"), json({{"last", run_.events("eval").back().loss},
                                                  {"last_step", 20},
                                                  {"best", best.loss},
                                                  {"best_step", best.step}}));
  EXPECT_EQ(all.at("runs").at(0).at("scores").at("accuracy").at("best"),
            std::ranges::max(first.events("eval"), {}, &Event::accuracy).accuracy);

  const std::string table = compared({first.path, run_.path});
  EXPECT_THAT(table, ContainsRegex("\noptimizer.lr +0.001 +0.3\ntrain.clip +1.0 +-\n"));
  EXPECT_THAT(table, ContainsRegex("\nfrom +- +step 14 of "));
  EXPECT_THAT(table, HasSubstr(fmt::format("{:.4g} at {}\n", best.loss, best.step)));
  EXPECT_THAT(table, Not(testing::AnyOf(HasSubstr("train.batch"), HasSubstr("comparable"))));
}

TEST_F(Comparing, TakesRunsThatGoOnOrWereKilledAndWarnsOfOtherData) {
  job_["eval.every"] = "2";
  Process& job = train(run_, 1);
  await_training(job, 1);
  const RunFolder other = new_run();
  ASSERT_EQ(train(other, 1, {"--set", "train.steps=2", "--set", "data.valid=0.5"}).wait(), exit_finished);
  EXPECT_THAT(compared({run_.path, other.path}),
              testing::AllOf(ContainsRegex("state +training +finished"), HasSubstr("may not be comparable")));
  job.signal_all(SIGKILL);
  job.wait();
  write_file(run_.path / "log.jsonl", read_file(run_.path / "log.jsonl") + R"({"event":"eval","step":9,"ti)");
  EXPECT_THAT(compared({run_.path, other.path}), ContainsRegex("state +interrupted +finished"));
}

TEST_F(Comparing, UsersTextStaysTextAndBadArgumentsHarmNothing) {
  job_["train.steps"] = "1";
  const RunFolder run{folder_ / "<script>\x1b[2J\n"};
  ASSERT_EQ(train(run, 1).wait(), exit_finished);
  const std::filesystem::path page = folder_ / "all.html";
  EXPECT_THAT(compared({run.path, "--html", page}), HasSubstr(R"(<script>\x1b[2J\n)"));
  EXPECT_THAT(read_file(page), HasSubstr(R"(\u003cscript>\u001b[2J\n")"));
  EXPECT_THAT(compared({run.path, page, "--html", page}), HasSubstr("1 of 1")) << "as `*` would name them";

  expect_exit(troupe({"compare", run.path, folder_ / "data"}), exit_bad_input, {"data is not a run folder"});
  expect_exit(troupe({"compare", "--html", run.path, run.path}), exit_bad_input, {"is a folder"});
  expect_exit(troupe({"compare", run.path, "--html", job_file()}), exit_bad_input, {"would overwrite"});
  expect_exit(troupe({"compare", run.path, "--html", folder_ / "no/a.html"}), exit_bad_input, {"there is no folder"});
}

}  // namespace
}  // namespace troupe::test
