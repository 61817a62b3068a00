#include <fstream>

#include "tests/system/harness/fixture.hpp"

namespace troupe::test {
namespace {

using Generating = JobTest;

TEST_F(Generating, ContinuesThePatternThatTheModelOfInitHasLearnt) {
  {
    std::ofstream text(folder_ / "text");
    for (int i = 0; i < 300; ++i) text << "abcde";
  }
  prefix_ = {"env", "--chdir", folder_};
  for (const std::string kind : {"gpt2", "llama"}) {
    ASSERT_EQ(troupe({"init", kind, kind + ".toml"}).wait(), exit_finished);
    Words command{"train", kind + ".toml", "--out", kind, "--device", "cpu", "--threads", "1"};
    for (const char* const setting : {"data.path=text", "model.layers=1", "model.width=32", "model.context=8",
                                      "train.steps=60", "optimizer.lr=0.01", "checkpoint.best=loss"}) {
      command.insert(command.end(), {"--set", setting});
    }
    expect_exit(troupe(command), exit_finished, {"each worker plans"});

    Words generate{"generate", kind, "--prompt", "cd", "--tokens", "12", "--temperature", "0"};
    expect_exit(troupe(generate), exit_finished, {"cdeabcdeabcdea\n"});
    generate.emplace_back("--best");
    expect_exit(troupe(generate), exit_finished, {"cdeabcdeabcdea\n"});
    expect_exit(troupe({"generate", kind, "--prompt", ""}), exit_bad_input, {"--prompt"});
  }
}

}  // namespace
}  // namespace troupe::test
