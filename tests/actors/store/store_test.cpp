#include <gmock/gmock.h>

#include <cmath>
#include <deque>

#include "actors/parcel.hpp"
#include "actors/runtime/simulated/memory_disk.hpp"
#include "actors/store/checkpoints.hpp"
#include "troupe/core/error.hpp"

namespace troupe::actors {
namespace {

using simulated::MemoryDisk;
using testing::HasSubstr;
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
