#include "run/checkpoints.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "actors/runtime/simulated/memory_disk.hpp"
#include "tests/run/saving.hpp"

namespace troupe::run_test {
namespace {

using namespace run;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;

class ACheckpoint : public ::testing::Test {
 protected:
  void save(int step, std::string_view model, const Scores& scores = {}) {
    checkpoints.publish("a", Step{step}, write_pieces(disk, checkpoints, bytes_of(model)), scores);
  }

  std::string model_of(Step step) { return contents(disk, checkpoints.verified(step, StateFile::model)); }

  actors::simulated::MemoryDisk disk;
  Checkpoints checkpoints{disk, {"/run"}, {.keep = 1, .best = Outline::Metric{"loss"}}};
};

TEST_F(ACheckpoint, IsWholeOrAbsentWhereverItsWriterDiesAndThePowerFails) {
  bool survived = false;
  for (int changes = 0; !survived; ++changes) {
    disk.remove("/run");
    save(1, "the old one");
    disk.kill_after(changes);
    try {
      save(2, "the new one");
      checkpoints.prune();
      survived = true;
    } catch (const actors::simulated::Killed&) {
      disk.lose_power();
    }
    disk.kill_after({});
    const Checkpoints::Loaded loaded = checkpoints.load();
    EXPECT_EQ(model_of(loaded.step), loaded.step == Step{1} ? "the old one" : "the new one");
    EXPECT_TRUE(loaded.damage.empty());
  }
}

TEST_F(ACheckpoint, HasTheDocumentedManifest) {
  save(7, "abc", {{"loss", 0.5}});
  EXPECT_THAT(contents(disk, "/run/checkpoints/step-7/manifest.json"),
              AllOf(HasSubstr(R"("format": 3)"), HasSubstr(R"("step": 7)"), HasSubstr(R"("loss": 0.5)"),
                    HasSubstr(R"("3:78af5f94892f3950")")));  // printf abc | xxhsum -H3
}

TEST_F(ACheckpoint, IsNotPublishedUnlessItsPiecesCoverItsFilesOnce) {
  const std::vector<FilePiece> pieces = write_pieces(disk, checkpoints, bytes_of("three pieces"));
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    std::vector<FilePiece> wrong = pieces;
    wrong.push_back(pieces[i]);
    EXPECT_THROW(checkpoints.publish("a", Step{1}, wrong, {}), Error);
    wrong = pieces;
    wrong.erase(wrong.begin() + static_cast<std::ptrdiff_t>(i));
    EXPECT_THROW(checkpoints.publish("a", Step{1}, wrong, {}), Error);
  }
  EXPECT_EQ(checkpoints.inventory().newest, Step());
}

TEST_F(ACheckpoint, CannotBeReachedByTheWriterOfAnEarlierSave) {
  const std::filesystem::path earlier = checkpoints.begin("earlier");
  save(1, "abc");
  EXPECT_THROW(disk.write_at(earlier / "model.safetensors", 0, bytes_of("x")), DiskError);
  EXPECT_THAT(disk.list("/run/checkpoints"), ElementsAre("step-1"));
}

TEST_F(ACheckpoint, IsPublishedOnceThereIsRoomAndMayBePublishedAgain) {
  const std::vector<FilePiece> pieces = write_pieces(disk, checkpoints, bytes_of("abc"));
  disk.set_full(true);
  EXPECT_THROW(checkpoints.publish("a", Step{1}, pieces, {}), DiskError);
  disk.set_full(false);
  checkpoints.publish("a", Step{1}, pieces, {});
  checkpoints.publish("a", Step{1}, pieces, {{"loss", 0.5}});
  EXPECT_THAT(disk.list("/run/checkpoints"), ElementsAre("step-1"));
  EXPECT_EQ(checkpoints.inventory().best_score, 0.5);
}

TEST_F(ACheckpoint, WithADamagedPieceGivesWayToTheOneBefore) {
  save(1, "the old one");
  for (const StateFile file : {StateFile::model, StateFile::optimizer}) {
    save(2, "the new one");
    flip_last_byte(disk, checkpoints.folder_of(Step{2}) / name_of(file));
    const Checkpoints::Loaded loaded = checkpoints.load();
    EXPECT_EQ(loaded.step, Step{1});
    EXPECT_THAT(loaded.damage, ElementsAre(HasSubstr(std::string(name_of(file)) + " fails its checksum")));
    EXPECT_THAT(disk.list("/run/checkpoints"), ElementsAre("damaged-2", "step-1"));
  }
}

TEST_F(ACheckpoint, OfFormatTwoIsVerifiedAndKeepsItsFilesWhenItIsEvaluated) {
  const std::filesystem::path folder = checkpoints.folder_of(Step{1});
  // SHA-256's published test vector for "abc".
  const std::string entry =
      R"({"bytes": 3, "sha256": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"})";
  const std::string manifest = fmt::format(
      R"({{"format": 2, "step": 1, "files": {{"model.safetensors": {0}, "optimizer.safetensors": {0}}}}})", entry);
  disk.write(folder / "manifest.json", 0, bytes_of(manifest));
  for (const StateFile file : {StateFile::model, StateFile::optimizer})
    disk.write(folder / name_of(file), 0, bytes_of("abc"));

  save(1, "ab", {{"loss", 0.5}});
  EXPECT_THAT(disk.list("/run/checkpoints"), ElementsAre("step-1"));
  EXPECT_EQ(model_of(checkpoints.load().step), "abc");
  EXPECT_EQ(checkpoints.inventory().best_score, 0.5);
  flip_last_byte(disk, folder / "optimizer.safetensors");
  EXPECT_THAT([&] { checkpoints.load(); }, ThrowsMessage<InputError>(HasSubstr("fails its checksum")));
}

TEST_F(ACheckpoint, OfALaterFormatIsNotTakenForDamage) {
  save(1, "old");
  disk.write("/run/checkpoints/step-2/manifest.json", 0, bytes_of(R"({"format": 4})"));
  EXPECT_THAT([&] { checkpoints.load(); }, ThrowsMessage<InputError>(HasSubstr("has format 4")));
}

TEST_F(ACheckpoint, ThatCannotBeReadJustNowIsNeitherSetAsideNorPruned) {
  save(1, "best", {{"loss", 1}});
  save(2, "last", {{"loss", 2}});
  for (const char* const extension : {".safetensors", ".json"}) {
    disk.before_read = [extension](const Disk::Path& file) {
      if (file.extension() == extension) throw DiskError("read", file, make_error_code(std::errc::permission_denied));
    };
    const auto names_the_cause = ThrowsMessage<Error>(AllOf(HasSubstr("Permission denied"), Not(HasSubstr("damaged"))));
    EXPECT_THAT([&] { checkpoints.load(); }, names_the_cause);
    EXPECT_THAT([&] { save(2, "last"); }, names_the_cause);
  }
  EXPECT_THROW(checkpoints.prune(), DiskError);
  checkpoints.discard();
  EXPECT_THAT(disk.list("/run/checkpoints"), ElementsAre("step-1", "step-2"));
}

TEST_F(ACheckpoint, IsNoFolderThatMerelyHasSuchAName) {
  disk.write("/run/checkpoints/step-2/.DS_Store", 0, {});
  disk.write("/run/checkpoints/step-99999", 0, {});
  save(1, "old");
  checkpoints.prune();
  EXPECT_EQ(checkpoints.inventory().newest, Step{1});
  save(2, "new");
  EXPECT_EQ(model_of(checkpoints.load().step), "new");
}

}  // namespace
}  // namespace troupe::run_test
