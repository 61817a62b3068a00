// The runs that a release has stored give what they gave then. tests/released/make.py has made them.

#include <nlohmann/json.hpp>

#include "tests/system/harness/fixture.hpp"

namespace troupe::test {
namespace {

class Released : public JobTest, public testing::WithParamInterface<const char*> {
 protected:
  void SetUp() override {
    const std::string unpack = R"(tar -C "$1" -xf "$0" && sed -i "s|@HERE@|$1|" "$1"/runs/*/job.toml)";
    ASSERT_EQ(start({"sh", "-c", unpack, program_folder() / "../released/0.1.0.tar.xz", folder_}).wait(), 0);
    expected_ = nlohmann::json::parse(read_file(folder_ / "expected.json")).at(GetParam());
    run_.path = folder_ / "runs" / GetParam();
    prefix_ = {"env", "XDG_CACHE_HOME=" + (folder_ / "cache").string()};
  }

  /// Another kind of CPU rounds otherwise.
  static void expect_close(double found, double expected) { EXPECT_NEAR(found, expected, 1e-3 * expected); }

  void expect_evaluation(double loss) {
    Process& eval = troupe({"eval", run_.path, "--json", "--device", "cpu"});
    expect_exit(eval, exit_finished);
    expect_close(nlohmann::json::parse(eval.output().substr(eval.output().rfind('{'))).at("loss"), loss);
  }

  nlohmann::json expected_;
};

TEST_P(Released, ARunIsScoredAndGoesOnAsItDid) {
  expect_evaluation(expected_["eval"]);
  if (!expected_.contains("steps")) return;  // A quantized model.

  const std::string job = folder_ / (GetParam() + std::string(".toml"));
  expect_exit(troupe({"train", job, "--out", run_.path, "--set", "train.steps=8", "--device", "cpu", "--workers", "2"}),
              exit_finished);
  const std::vector<Event> steps = run_.events("step");
  ASSERT_EQ(steps.size(), expected_["steps"].size());
  for (std::size_t i = 0; i < steps.size(); ++i) expect_close(steps[i].loss, expected_["steps"][i]);
  expect_evaluation(expected_["last_eval"]);
}

TEST_P(Released, ANewRunGoesOnFromItAndIsComparedWithIt) {
  if (!expected_.contains("steps")) return expect_exit(troupe({"compare", run_.path}), exit_finished, {"quantized"});
  const RunFolder next = new_run();
  const Words flags{"--from", run_.path, "--set", "train.steps=8", "--device", "cpu", "--workers", "2"};
  expect_exit(troupe(Words{"train", folder_ / (GetParam() + std::string(".toml")), "--out", next.path} + flags),
              exit_finished);
  expect_exit(troupe({"compare", run_.path, next.path}), exit_finished, {"step 4 of", "train.steps", "last loss"});
  std::filesystem::remove_all(std::exchange(run_, next).path);
  expect_evaluation(expected_["last_eval"]);
}

using FromReleased = Released;

TEST_P(FromReleased, AJobHoldsOutWhatTheRunDid) {
  const std::string name = GetParam();
  Process& eval = troupe(
      {"eval", folder_ / (name + ".toml"), "--set", "model.from=" + run_.path.string(), "--json", "--device", "cpu"});
  expect_exit(eval, exit_finished);
  expect_close(nlohmann::json::parse(eval.output().substr(eval.output().rfind('{'))).at("loss"), expected_["eval"]);
}

INSTANTIATE_TEST_SUITE_P(, Released,
                         testing::Values("table", "texts", "images", "frozen", "documents", "lora", "quantized"),
                         [](const auto& each) { return each.param; });
INSTANTIATE_TEST_SUITE_P(, FromReleased, testing::Values("table", "texts", "images", "documents"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace troupe::test
