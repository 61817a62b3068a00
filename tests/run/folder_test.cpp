#include <gmock/gmock.h>
#include <unistd.h>

#include <cmath>

#include "actors/runtime/simulated/memory_disk.hpp"
#include "run/json.hpp"
#include "run/log.hpp"
#include "run/run_folder.hpp"
#include "troupe/core/error.hpp"

namespace troupe::actors {
namespace {

using namespace run;
using simulated::MemoryDisk;
using testing::HasSubstr;
using testing::ThrowsMessage;

const Timeline timeline({.train = {.epochs = 1000, .batch = 2, .micro_batch = 1}}, 5);

std::string text_in(Disk& disk, const std::filesystem::path& file) { return std::string(text_of(disk.read_all(file))); }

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

TEST(TheRealDisk, WritesAndReadsPiecesInParallelAndPassesOnAFault) {
  const auto file = std::filesystem::path(testing::TempDir()) / ("troupe-pieces-" + std::to_string(getpid()));
  Disk& disk = real_disk();
  const std::string text = "abcdefghijklmnop";
  EXPECT_THROW(disk.write_at(file, 0, bytes_of(text)), DiskError);
  disk.write(file, 0, {});
  disk.for_each(8, [&](std::int64_t i) { disk.write_at(file, 14 - (2 * i), bytes_of(text).subspan(14 - (2 * i), 2)); });
  Bytes back(18);
  const auto read = [&](std::int64_t i) { disk.read_at(file, 2 * i, std::span(back).subspan(2 * i, 2)); };
  disk.for_each(8, read);
  EXPECT_EQ(text_of(back).substr(0, 16), text);
  EXPECT_THAT([&] { disk.for_each(9, read); }, ThrowsMessage<Error>(HasSubstr("it ends after 16 bytes")));
  disk.remove(file);
}

TEST(TheRunRecord, KeepsItsShardingAndFrozenFingerprintOnlyIfItHasThem) {
  MemoryDisk disk;
  const RunFolder folder{"/run"};
  RunRecord record;
  for (int pass = 0; pass < 2; ++pass) {
    record.write(disk, folder);
    const RunRecord back = RunRecord::read(disk, folder).value();
    EXPECT_EQ(back.frozen, record.frozen);
    EXPECT_TRUE(back.sharding == record.sharding);
    record.frozen = ~std::uint64_t{0};
    record.sharding = {Job::Strategy::fully_sharded, 2, std::uint64_t{5} << 32};
  }
}

TEST(TheRunRecord, WithAFlagForRecomputationStillOpens) {
  MemoryDisk disk;
  const RunFolder folder{"/run"};
  const auto sharding_with = [&](bool recompute) {
    RunRecord().write(disk, folder);
    Json json = Json::parse(text_of(disk.read_all(folder.record())));
    json["sharding"] = {{"strategy", "sharded"}, {"copies", 2}, {"recompute", recompute}};
    disk.replace(folder.record(), bytes_of(to_text(json)));
    return RunRecord::read(disk, folder).value().sharding;
  };
  EXPECT_TRUE(sharding_with(false) == (Job::Sharding{Job::Strategy::sharded, 2}));
  EXPECT_FALSE(sharding_with(true).settled()) << "it is chosen anew, with a budget";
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

}  // namespace
}  // namespace troupe::actors
