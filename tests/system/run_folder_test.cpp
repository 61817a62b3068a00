// A run folder that is moved, removed or changed behind Troupe's back.

#include <sys/wait.h>

#include "tests/system/harness/fixture.hpp"

namespace troupe::test {
namespace {

class TheRunFolder : public JobTest {
 protected:
  static std::map<std::string, std::string> files_in(const RunFolder& run) {
    std::map<std::string, std::string> files;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(run.path)) {
      if (entry.is_regular_file()) files[entry.path()] = read_file(entry);
    }
    return files;
  }

  /// Freezes a job in `run_`, lets `clear_away` free that name, trains another job there, and thaws the first.
  Process& displaced_job(const std::function<void()>& clear_away) {
    job_["checkpoint.every"] = "20";
    Process& job = train(run_, 1);
    job.await("a checkpoint", [&] { return !run_.checkpoints().empty(); });
    job.signal(SIGSTOP);
    siginfo_t frozen{};
    waitid(P_PID, job.pid(), &frozen, WSTOPPED | WEXITED | WNOWAIT);
    clear_away();
    expect_exit(train(run_, 1, {"--set", "train.steps=2", "--set", "model.hidden=[7]"}), exit_finished);
    write_file(run_.path / ".stop", "");
    other_ = run_;
    others_files_ = files_in(other_);
    job.signal(SIGCONT);
    return job;
  }

  /// The folder that the job's last words name.
  static RunFolder rescued_by(Process& job) {
    constexpr std::string_view words = "new folder, ";
    expect_exit(job, exit_failed, {"has been removed"});
    const std::string rest = job.output().substr(job.output().rfind(words));
    return {rest.substr(words.size(), rest.find('\n') - words.size())};
  }

  void expect_to_resume_and_the_other_run_untouched() {
    EXPECT_TRUE(files_in(other_) == others_files_);
    job_["train.steps"] = std::to_string(run_.checkpoints().at(run_.checkpoints().size() - 1) + 3);
    job_.erase("checkpoint.every");
    const double last_before = run_.last_step().time;  // A rescued folder's log may have no step at all.
    expect_exit(train(run_, 1), exit_finished);
    const auto is_new = [&](const Event& step) { return step.time > last_before; };
    EXPECT_EQ(std::ranges::count_if(run_.events("step"), is_new), 3);
    EXPECT_TRUE(read_file(run_.path / "model.safetensors") == read_file(trained(1).path / "model.safetensors"));
  }

  RunFolder other_;
  std::map<std::string, std::string> others_files_;
};

TEST_F(TheRunFolder, IsFollowedWhenItIsMovedAndTheOneThatTakesItsNameIsLeftAlone) {
  const RunFolder moved{canonical(folder_) / "moved"};
  Process& job = displaced_job([&] { std::filesystem::rename(run_.path, moved.path); });
  run_ = moved;
  const std::int64_t step = run_.last_step().step;
  job.await("checkpoints enough to prune", [&] { return run_.last_step().step > step + 100; });
  expect_exit(troupe({"stop", moved.path}), exit_finished);
  expect_exit(job, exit_stopped, {"new folder, " + moved.path.string(), moved.path / "report.html"});
  expect_to_resume_and_the_other_run_untouched();
}

TEST_F(TheRunFolder, GivesWayToANewOneWhenItIsRemoved) {
  run_ = rescued_by(displaced_job([&] { remove_all(run_.path); }));
  expect_to_resume_and_the_other_run_untouched();
}

TEST_F(TheRunFolder, CountsAsRemovedOnceItHasLostItsRecordOrItsLock) {
  for (const char* const file : {"run.json", ".lock"}) {
    run_ = new_run();
    Process& job = train(run_, 1);
    await_training(job, 1);
    remove_all(run_.path / file);
    EXPECT_EQ(rescued_by(job).checkpoints().size(), 1);
    EXPECT_THAT(run_.checkpoints(), testing::IsEmpty());
  }
}

TEST_F(TheRunFolder, MayHaveAnEmptyFolderThatIsNamedLikeACheckpoint) {
  job_["train.steps"] = "7";
  run_ = trained(1);
  for (const char* const name : {"step-9", "step-99999"}) create_directory(run_.path / "checkpoints" / name);
  job_["train.steps"] = "9";
  expect_exit(train(run_, 1), exit_finished, {"resuming at step 7"});
  EXPECT_EQ(run_.tensor_files(9).size(), 2);
}

TEST_F(TheRunFolder, HasItsDamagedModelPassedOverByEachCommandAndRestoredByTrain) {
  const auto damage = [](const std::filesystem::path& folder) {
    std::string bytes = read_file(folder / "model.safetensors");
    bytes.at(bytes.size() - 2) ^= 0x40;
    write_file(folder / "model.safetensors", bytes);
  };
  const auto made_by = [&](const std::string& command, const std::string& to, const Words& words) {
    expect_exit(troupe({command, run_.path, "--to", folder_ / to}), exit_finished, words);
    return read_file(folder_ / to / "model.safetensors");
  };
  job_["train.steps"] = "3";
  run_ = trained(1);
  const std::string model = read_file(run_.path / "model.safetensors");
  const std::string exported = made_by("export", "before", {});

  damage(run_.path);
  EXPECT_TRUE(made_by("export", "after", {"warning", "is damaged"}) == exported);
  made_by("quantize", "small", {"is damaged"});
  const std::string images = folder_ / "data/t10k-images-idx3-ubyte";
  expect_exit(troupe({"predict", run_.path, images}), exit_finished, {"is damaged"});
  expect_exit(train(run_, 1), exit_finished, {"restored it from the checkpoint of step 3"});
  EXPECT_TRUE(read_file(run_.path / "model.safetensors") == model);

  remove_all(run_.path / "checkpoints");
  for (const auto& folder : {run_.path, folder_ / "small"}) {
    damage(folder);
    expect_exit(troupe({"eval", folder, "--device", "cpu"}), exit_bad_input, {"fails its checksum"});
  }
}

}  // namespace
}  // namespace troupe::test
