#include <gmock/gmock.h>
#include <unistd.h>

#include <cmath>
#include <deque>

#include "actors/parcel.hpp"
#include "actors/runtime/simulated/memory_disk.hpp"
#include "run/checkpoints.hpp"
#include "run/final_model.hpp"
#include "troupe/core/error.hpp"

namespace troupe::actors {
namespace {

using simulated::MemoryDisk;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

const Timeline timeline({.train = {.epochs = 1000, .batch = 2, .micro_batch = 1}}, 5);

std::string text_in(Disk& disk, const std::filesystem::path& file) { return std::string(text_of(disk.read_all(file))); }

Bytes parcel_of(std::string_view model) { return pack(ParcelFiles{bytes_of(model), bytes_of("moments")}); }

TEST(ARun, IsCalledAfterItsFolderHoweverThatIsSpelled) {
  for (const char* const path : {"runs/first", "/runs/first/", "first/.", "first/checkpoints/.."}) {
    EXPECT_EQ(RunFolder{path}.name(), "first") << path;
  }
  EXPECT_EQ(RunFolder{"."}.name(), std::filesystem::current_path().filename());
}

TEST(TheRealDisk, LeavesNoHoleInAFileThatAnotherProgramHasEmptied) {
  const auto file = std::filesystem::path(testing::TempDir()) / ("troupe-hole-" + std::to_string(getpid()));
  real_disk().write(file, 100, bytes_of("line\n"));
  EXPECT_EQ(text_in(real_disk(), file), "line\n");
  real_disk().remove(file);
}

TEST(TheLog, HasTheDocumentedLines) {
  MemoryDisk disk;
  Log log(disk, "log");
  log.add_step({{3}, {2.5, 1.75, 0.001}, 1798171200.125, {}, 2}, timeline);
  log.add_step({{4}, {std::nan(""), HUGE_VAL, 0.001, true}, 2, {}, 2, {{1, {0}}}}, timeline);
  log.add_evaluation({{4}, {{"accuracy", 0.887}, {"loss", 0.31}}}, 10000, 3.5);
  log.add_members({4}, 4.5, 1, "a \"quote\"\n\xff", "lost");
  log.flush();
  EXPECT_EQ(text_in(disk, "log"),
            R"({"event":"step","step":3,"epoch":0,"time":1798171200.125000,"loss":2.5,"lr":0.001,"grad_norm":1.75,)"
            R"("samples":1,"workers":2})"
            "\n"
            R"({"event":"step","step":4,"epoch":1,"time":2.000000,"loss":null,"lr":0.001,"grad_norm":null,"samples":2,)"
            R"("workers":2,"skipped":true,"micro_batch":1,"worker":0})"
            "\n"
            R"({"event":"eval","step":4,"time":3.5,"samples":10000,"loss":0.31,"accuracy":0.887})"
            "\n"
            R"({"event":"members","step":4,"time":4.5,"workers":1,"reason":"a \"quote\"\n)"
            "\uFFFD\",\"change\":\"lost\"}\n");
}

TEST(TheLog, IsTakenUpAfterItsLastWholeLineWhereverItWasCutOff) {
  MemoryDisk disk;
  Log log(disk, "log");
  for (Step step{1}; step <= Step{2}; ++step) log.add_step({step}, timeline);
  log.flush();
  const std::string whole = text_in(disk, "log");
  for (std::size_t size = 0; size <= whole.size(); ++size) {
    disk.write("log", 0, bytes_of(whole).first(size));
    Log reopened(disk, "log");
    for (Step step = reopened.end_at_opening().step + 1; step <= Step{2}; ++step) reopened.add_step({step}, timeline);
    reopened.flush();
    ASSERT_EQ(text_in(disk, "log"), whole) << "cut at " << size;
  }
}

TEST(TheLog, RewindsOverWrittenAndUnwrittenStepsAndKeepsTheChangesOfMembers) {
  MemoryDisk disk;
  Log log(disk, "log");
  Log expected(disk, "expected");
  for (Step step{1}; step <= Step{900}; ++step) {
    log.add_step({step}, timeline);
    log.add_evaluation({step, {{"loss", 1}}}, 1, 0);
    if (step <= Step{100}) expected.add_step({step}, timeline);
    if (step < Step{100}) expected.add_evaluation({step, {{"loss", 1}}}, 1, 0);
    if (step == Step{500}) log.add_members(step, 0, 1, "why", ""), expected.add_members(step, 0, 1, "why", "");
    if (step == Step{800}) log.flush();
  }
  EXPECT_EQ(Log(disk, "log").end_at_opening().evaluation.value().step, Step{800});
  log.rewind(Step{100});
  log.flush();
  expected.flush();
  EXPECT_EQ(text_in(disk, "log"), text_in(disk, "expected"));
}

TEST(TheLog, GoesOnAfterTheLastWholeLineThatAnotherProgramHasLeft) {
  MemoryDisk disk;
  Log expected(disk, "expected");
  for (Step step{1}; step <= Step{3}; ++step) expected.add_step({step}, timeline);
  expected.flush();
  const std::string whole = text_in(disk, "expected");
  const std::size_t second = whole.find('\n') + 1;
  const std::size_t third = whole.find('\n', second) + 1;
  for (std::size_t size = 0; size < third; ++size) {
    disk.remove("log");
    Log log(disk, "log");
    for (Step step{1}; step <= Step{2}; ++step) log.add_step({step}, timeline);
    log.flush();
    size == 0 ? disk.rename("log", "log.1") : disk.write("log", size, {});
    log.add_step({{3}}, timeline);
    log.flush();
    ASSERT_EQ(text_in(disk, "log"), whole.substr(0, size < second ? 0 : second) + whole.substr(third)) << size;
  }
}

TEST(ACheckpoint, IsWholeOrAbsentWhereverItsWriterDiesAndThePowerFails) {
  bool survived = false;
  for (int changes = 0; !survived; ++changes) {
    MemoryDisk disk;
    Checkpoints checkpoints(disk, {"/run"}, {.keep = 1});
    checkpoints.write(Step{1}, parcel_of("old"), {});
    disk.kill_after(changes);
    try {
      checkpoints.write(Step{2}, parcel_of("new"), {});
      checkpoints.prune();
      survived = true;
    } catch (const simulated::Killed&) {
      disk.lose_power();
    }
    disk.kill_after({});
    const Checkpoints::Loaded loaded = checkpoints.load();
    EXPECT_EQ(loaded.parcel, parcel_of(loaded.step == Step{1} ? "old" : "new"));
    EXPECT_TRUE(loaded.damage.empty());
  }
}

TEST(ACheckpoint, HasTheDocumentedManifest) {
  MemoryDisk disk;
  Checkpoints(disk, {"/run"}, {}).write(Step{7}, parcel_of("abc"), {{"loss", 0.5}});
  EXPECT_THAT(text_in(disk, "/run/checkpoints/step-7/manifest.json"),
              testing::AllOf(HasSubstr(R"("format": 2)"), HasSubstr(R"("step": 7)"), HasSubstr(R"("loss": 0.5)"),
                             // SHA-256's published test vector for "abc".
                             HasSubstr("ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad")));
}

TEST(ACheckpoint, OfALaterFormatIsNotTakenForDamage) {
  MemoryDisk disk;
  Checkpoints checkpoints(disk, {"/run"}, {.keep = 2});
  checkpoints.write(Step{1}, parcel_of("old"), {});
  disk.write("/run/checkpoints/step-2/manifest.json", 0, bytes_of(R"({"format": 3})"));
  EXPECT_THAT([&] { checkpoints.load(); }, ThrowsMessage<InputError>(HasSubstr("has format 3")));
}

TEST(ACheckpoint, ThatCannotBeReadJustNowIsNeitherSetAsideNorPruned) {
  const std::map<std::string, std::function<void(const Disk::Path&)>> faults{
      {"Permission denied",
       [](const Disk::Path& file) { throw DiskError("read", file, make_error_code(std::errc::permission_denied)); }},
      {"not enough memory", [](const Disk::Path& file) {
         if (file.extension() == ".safetensors") throw std::bad_alloc();
       }}};
  MemoryDisk disk;
  Checkpoints checkpoints(disk, {"/run"}, {.keep = 1, .best = Outline::Metric{"loss"}});
  checkpoints.write(Step{1}, parcel_of("best"), {{"loss", 1}});
  checkpoints.write(Step{2}, parcel_of("last"), {{"loss", 2}});
  for (const auto& [cause, fault] : faults) {
    disk.before_read = fault;
    const auto names_the_cause = ThrowsMessage<Error>(testing::AllOf(HasSubstr(cause), Not(HasSubstr("damaged"))));
    EXPECT_THAT([&] { checkpoints.load(); }, names_the_cause);
    EXPECT_THAT([&] { checkpoints.write(Step{2}, parcel_of("last"), {}); }, names_the_cause);
  }
  disk.before_read = faults.at("Permission denied");
  EXPECT_THROW(checkpoints.prune(), DiskError);
  EXPECT_THAT(disk.list("/run/checkpoints"), testing::ElementsAre("step-1", "step-2"));
}

TEST(ACheckpoint, IsNoFolderThatMerelyHasSuchAName) {
  MemoryDisk disk;
  Checkpoints checkpoints(disk, {"/run"}, {.keep = 1});
  disk.write("/run/checkpoints/step-2/.DS_Store", 0, {});
  disk.write("/run/checkpoints/step-99999", 0, {});
  checkpoints.write(Step{1}, parcel_of("old"), {});
  checkpoints.prune();
  EXPECT_EQ(checkpoints.inventory().newest, Step{1});
  checkpoints.write(Step{2}, parcel_of("new"), {});
  EXPECT_EQ(checkpoints.load().parcel, parcel_of("new"));
}

TEST(TheFinalModel, HasItsDigestBesideItAsSha256sumPrintsIt) {
  MemoryDisk disk;
  write_model(disk, {"/run"}, bytes_of("abc"));
  EXPECT_EQ(text_in(disk, "/run/model.safetensors"), "abc");
  EXPECT_EQ(text_in(disk, "/run/model.sha256"),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad  model.safetensors\n");
}

TEST(AParcel, ArrivesWholeThroughABoundedWindow) {
  Bytes parcel((5 << 20) + 1);
  for (std::size_t i = 0; i < parcel.size(); i += 4099) parcel[i] = static_cast<std::byte>(i);
  std::deque<Want> wants;
  IncomingParcel incoming(parcel.size(), Address<Want>([&](Want want) { wants.push_back(want); }));
  for (; !wants.empty(); wants.pop_front()) {
    EXPECT_LE(wants.size(), 16);
    incoming.add(chunk_of(parcel, wants.front()));
  }
  EXPECT_TRUE(incoming.whole());
  EXPECT_TRUE(incoming.take() == parcel);
  EXPECT_THROW(check_parcel_size(std::uint64_t{1} << 40, {}), Error);
}

}  // namespace
}  // namespace troupe::actors
