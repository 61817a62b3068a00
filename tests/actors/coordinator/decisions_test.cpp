#include "actors/coordinator/decisions.hpp"

#include <gmock/gmock.h>

#include "actors/coordinator/balancer.hpp"
#include "run/schedule.hpp"

namespace troupe::actors {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Source = Form::Source;

Halted report(std::int64_t generation, std::int64_t step, std::int64_t first_record = 1'000'000) {
  Halted halted{.holding = {{{1, generation}, {step}}, {0, 1}}};
  for (Step recorded{first_record}; recorded.number <= step; ++recorded) halted.records.push_back({recorded});
  return halted;
}

Origin origin(const std::vector<Halted>& reports, const Past& past) {
  std::vector<const Halted*> pointers(reports.size());
  std::ranges::transform(reports, pointers.begin(), [](const Halted& halted) { return &halted; });
  return choose_origin(pointers, 2, past).value;
}

TEST(Assigning, GivesEachWorkerOneRunAndSaysWhoIsIdle) {
  EXPECT_THAT(assign_evenly(8, 3).runs, ElementsAre(Range{0, 3}, Range{3, 6}, Range{6, 8}));
  EXPECT_THAT(assign_evenly(1, 3).runs, ElementsAre(Range{0, 1}, Range{1, 1}, Range{1, 1}));
  EXPECT_THAT(describe(assign_evenly(1, 3)), HasSubstr("2 idle"));
  EXPECT_THAT(shrink(assign_evenly(8, 2), 3).runs, ElementsAre(Range{0, 2}, Range{2, 3}));
}

std::vector<std::int64_t> shares(const Assignment& assignment) {
  std::vector<std::int64_t> counts;
  counts.reserve(assignment.runs.size());
  for (const Range run : assignment.runs) counts.push_back(run.size());
  return counts;
}

TEST(Assigning, ByPaceLetsTheSlowestFinishSoonest) {
  // Nothing ends within 9 units of time: that holds 9 + 9 + 3 + 9 micro-batches.
  EXPECT_THAT(shares(assign_by_pace(32, std::vector{1.0, 1.0, 3.0, 1.0})), ElementsAre(10, 10, 3, 9));
  EXPECT_THAT(shares(assign_by_pace(4, std::vector{1.0, 5.0})), ElementsAre(4, 0));
  EXPECT_THAT(shares(assign_by_pace(6, std::vector{0.1, 0.1, 0.1})), ElementsAre(2, 2, 2));
}

TEST(Assigning, InRoundsTakesOnlyTheWorkersThatMakeAStepFaster) {
  EXPECT_THAT(shares(assign_rounds_by_pace(12, std::vector{1.0, 1.0, 3.0, 1.0})), ElementsAre(4, 4, 0, 4));
  EXPECT_THAT(shares(assign_rounds_by_pace(12, std::vector{1.0, 1.0, 1.2, 1.0})), ElementsAre(3, 3, 3, 3));
  const Round second = round_of({{{0, 2}, {2, 3}, {3, 6}}}, 1);
  EXPECT_THAT(second.ranks, ElementsAre(0, 2));
  EXPECT_EQ(second.micro_batch_of(2), 4) << "the first round has had 0, 1 and 2";
  EXPECT_FALSE(second.last);
}

TEST(Assigning, ChangesOnlyForAClearGainThatLasts) {
  const Assignment even = assign_evenly(64, 2);
  const std::vector alike{1.0, 1.0};
  const std::vector close{1.0, 1.15};
  const std::vector apart{1.0, 3.0};
  EXPECT_FALSE(rebalance(even, close, close)) << "34.5 in place of 36.8 is less than a tenth";
  EXPECT_FALSE(rebalance(even, alike, apart));
  EXPECT_FALSE(rebalance(even, apart, alike));
  const Assignment uneven = rebalance(even, apart, apart).value();
  EXPECT_THAT(shares(uneven), ElementsAre(48, 16));
  EXPECT_THAT(shares(rebalance(uneven, alike, alike).value()), ElementsAre(32, 32));
}

TEST(TheBalancer, TriesAnIdleWorkerAgainButSeldom) {
  Balancer balancer(2, 2);
  const auto steps_with_work = [&](int pace_of_second) {
    int steps = 0;
    for (int step = 0; step < 1000; ++step) {
      const std::vector<std::int64_t> counts = shares(balancer.assignment());
      steps += counts[1] > 0 ? 1 : 0;
      balancer.note(
          std::vector<Duration>{std::chrono::seconds(counts[0]), std::chrono::seconds(counts[1] * pace_of_second)});
    }
    return steps;
  };
  EXPECT_LT(steps_with_work(10), 50);
  EXPECT_GT(steps_with_work(1), 700);
}

TEST(ChoosingTheOrigin, PrefersTheHighestGenerationAndThenTheHighestStep) {
  const Origin chosen = origin({report(2, 50), report(3, 41), report(3, 40), report(3, 41)}, {{50}, {60}, {30}});
  EXPECT_EQ(chosen.version.step, Step{41});
  EXPECT_THAT(chosen.holders, testing::Each(ElementsAre(1, 3)));
}

TEST(ChoosingTheOrigin, TakesTheCheckpointOnlyIfItIsFurther) {
  EXPECT_EQ(origin({report(3, 29), Halted()}, {{50}, {60}, {30}}).source, Source::checkpoint);
  EXPECT_EQ(origin({report(3, 30), Halted()}, {{50}, {60}, {30}}).source, Source::members);
}

TEST(ChoosingTheOrigin, NeedsEveryShardAndCountsAnOwnerThatVotedForACommittedStep) {
  const auto owner = [](int shard, std::int64_t step, bool voted = false) {
    Halted halted = report(3, step);
    halted.holding.shards = {shard};
    if (voted) halted.voted = {{{1, 3}, {step + 1}}, {shard}};
    return halted;
  };
  Past past{{50}, {60}, {30}};
  const Origin ruled = origin({owner(0, 40, true), owner(1, 41)}, past);
  EXPECT_EQ(ruled.version.step, Step{41});
  EXPECT_THAT(ruled.holders, ElementsAre(ElementsAre(0), ElementsAre(1)));
  EXPECT_EQ(origin({owner(0, 40), owner(1, 41)}, past).source, Source::checkpoint);
  EXPECT_EQ(origin({owner(0, 41), owner(0, 41)}, past).source, Source::checkpoint);
  EXPECT_EQ(origin({owner(0, 40, true), owner(1, 40, true)}, past).version.step, Step{40}) << "nobody has committed it";
  past.committed = {{1, 3}, {41}};
  EXPECT_EQ(origin({owner(0, 40, true), owner(1, 40, true)}, past).version.step, Step{41});
}

TEST(ChoosingTheOrigin, LeavesNoHoleInTheLog) {
  const Past past{.logged = {50}, .reach = {60}};
  EXPECT_EQ(origin({report(3, 55, 51)}, past).version.step, Step{55});
  EXPECT_EQ(origin({report(3, 55, 52)}, past).source, Source::seed) << "step 51 would be missing";
  EXPECT_EQ(origin({report(3, 61, 51)}, past).source, Source::seed) << "so would the evaluation of step 60";
}

TEST(ChoosingTheSuspect, TakesTheCommonEndOrElseTheNewcomerButNeverTheOnlyHolder) {
  const std::vector<std::int64_t> seniority{1, 7, 3};
  const std::vector<Complaint> around_0{{1, 0, "timed out"}, {2, 0, ""}};
  EXPECT_EQ(choose_suspect(around_0, seniority, {{0, 1}}).value, 0);
  EXPECT_EQ(choose_suspect(around_0, seniority, {{0}, {0, 1}}).value, 1);
  EXPECT_EQ(choose_suspect({}, seniority, {}).value, 1);
  EXPECT_THAT(choose_suspect(around_0, seniority, {}).reason, HasSubstr("timed out"));
}

TEST(ALag, IsTheGapBetweenTheLastTwoToBeginOrToVoteAndCountsOnce) {
  using Lags = std::map<int, Duration>;
  const auto at = [](int began, int voted) { return Attendance{Time(Duration(began)), Time(Duration(voted))}; };
  EXPECT_EQ(find_lags(std::vector{at(0, 9)}), Lags());
  EXPECT_EQ(find_lags(std::vector{at(0, 23), at(7, 20), at(2, 21)}), (Lags{{0, Duration(2)}, {1, Duration(5)}}));
  EXPECT_EQ(find_lags(std::vector{at(0, 20), at(6, 27)}), (Lags{{1, Duration(7)}}));
}

TEST(TheSchedule, PausesAtEachEvaluationAndSaveAndAtTheEnd) {
  Job job{.train = {.steps = 12, .batch = 2, .micro_batch = 1}};
  job.checkpoint.every = std::int64_t{4};
  const RunSchedule schedule(job, {.train_samples = 9, .valid_samples = 1});
  std::vector<std::int64_t> pauses;
  for (Step step; step < schedule.last_step();) pauses.push_back((step = schedule.next_pause(step)).number);
  EXPECT_THAT(pauses, ElementsAre(4, 5, 8, 10, 12));
  EXPECT_FALSE(RunSchedule(job, {.train_samples = 9}).evaluates_at(Step{12}));
}

TEST(TheSchedule, GivesARunOfFewEpochsSeveralEvaluationsAndOneAtTheEndOfEach) {
  const auto evaluations = [](const std::string& keys) {
    const Job job = Job::read(Config::parse("train.batch = 1\ntrain.micro_batch = 1\n" + keys));
    const RunSchedule schedule(job, {.train_samples = 100, .valid_samples = 1});
    std::vector<std::int64_t> steps;
    for (Step step{1}; step <= schedule.last_step(); ++step) {
      if (schedule.evaluates_at(step)) steps.push_back(step.number);
    }
    return steps;
  };
  EXPECT_THAT(evaluations("train.steps = 30"), ElementsAre(6, 12, 18, 24, 30));
  EXPECT_THAT(evaluations("train.epochs = 2"), ElementsAre(34, 68, 100, 134, 168, 200));
  EXPECT_THAT(evaluations("train.epochs = 5"), ElementsAre(100, 200, 300, 400, 500));
  EXPECT_THAT(evaluations("train.epochs = 2\neval.every = 'epoch'"), ElementsAre(100, 200));
  EXPECT_THAT(evaluations("train.epochs = 2\nedition = 1"), ElementsAre(100, 200));
  EXPECT_EQ(evaluations("train.steps = 80\neval.stop_on = 'loss'").size(), 8);
}

TEST(TheSchedule, PutsEachValidationSampleInOnePortion) {
  for (const std::int64_t samples : {1, 2, 101, 10'000}) {
    const RunSchedule schedule({.train = {.batch = 3, .micro_batch = 3}},
                               {.train_samples = 9, .valid_samples = samples});
    std::int64_t next = 0;
    for (std::int64_t portion = 0; portion < schedule.portions(); ++portion) {
      for (const Range range : schedule.micro_batches_of(portion)) {
        ASSERT_EQ(std::exchange(next, range.end), range.begin);
        ASSERT_TRUE(range.size() >= 1 && range.size() <= 3);
      }
    }
    EXPECT_EQ(next, samples);
  }
}

}  // namespace
}  // namespace troupe::actors
