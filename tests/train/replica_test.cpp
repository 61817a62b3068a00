#include <fmt/format.h>

#include <numeric>

#include "tests/library/fixtures.hpp"

namespace troupe::testing {
namespace {

std::string cnn_job(int micro_batch, const std::string& precision = "f32") {
  return fmt::format(R"(
    model = {{kind = "cnn", channels = [8, 8], hidden = [1024], dropout = 0.5}}
    data = {{kind = "random"}}
    train = {{steps = 9, batch = 12, micro_batch = {}, precision = "{}", exact = true}})",
                     micro_batch, precision);
}

std::vector<float> contents(Replica& replica, int buffer, Device device) {
  replica.synchronize();
  std::vector<float> values(replica.buffer(buffer).size());
  detail::make_backend(device, {})->download(std::as_writable_bytes(std::span(values)), replica.buffer(buffer).data());
  return values;
}

/// 32 rows of 60 places, of which row i has targets in the first 2i - 2, or none. One row may hold a NaN.
data::Splits ragged_rows(bool with_nan = false) {
  manual_seed(0);
  std::vector<float> inputs = randn({32, 60, 8}).to_vector();
  if (with_nan) inputs.back() = NAN;
  std::vector<std::int32_t> targets(std::size_t{32} * 60);
  for (int i = 0; i < 32 * 60; ++i) targets[i] = i % 60 < (2 * (i / 60)) - 2 ? i % 5 : -100;
  std::vector<std::int64_t> rows(32);
  std::iota(rows.begin(), rows.end(), 0);
  const auto samples = rows_of({inputs, {32, 60, 8}}, {targets, {32, 60}}, rows);
  return {samples, samples};
}

struct Tagger : nn::Module {
  nn::Linear body{*this, "body", 8, 16};
  nn::Dropout dropout{*this, 0.3};
  nn::Linear head{*this, "head", 16, 5};
  nn::Linear unused{*this, "unused", 2, 2};
};

TaskFactory tagging(const Tagger& model, const data::Splits& data) {
  return [=](const Config& /*config*/) {
    return Task{model, data, [](const Tagger& net, const Batch& batch) {
                  return classification(net.head(net.dropout(tanh(net.body(batch.inputs)))), batch.targets);
                }};
  };
}

class Replicas : public OnDevice {};

// An exact replica times no kernel, so it stands for any other worker, whose timings may have come out otherwise.
TEST_P(Replicas, MakeTheSameUpdateFromOneGradientWhateverKernelsTheyHaveTimed) {
  const auto job = [](bool exact) {
    return fmt::format(R"(
      model = {{kind = "mlp", hidden = [256, 256]}}
      data = {{kind = "random"}}
      optimizer = {{kind = "muon", lr = 0.1}}
      train = {{batch = 64, micro_batch = 64, exact = {}}})",
                       exact);
  };
  Trainer untimed(jobs::builtin_task, job(true), device());
  Trainer timed(jobs::builtin_task, job(false), device());
  untimed.measure(Step{1});
  const std::vector<float> gradient = contents(untimed.replica(), 0, device());
  const auto backend = detail::make_backend(device(), {});
  backend->upload(timed.replica().buffer(0).data(), std::as_bytes(std::span(gradient)));
  backend->synchronize();
  timed.replica().measure(Step{1});
  for (Trainer* const trainer : {&untimed, &timed}) trainer->replica().update(Step{1}, {0, std::ssize(gradient)});
  EXPECT_TRUE(timed.replica().snapshot().model == untimed.replica().snapshot().model);
}

// cuDNN is told the number of keys unless that is a multiple of 128, and the recorded step is replayed.
TEST_P(Replicas, LearnInBf16AsInF32WithAContextOfAnyLength) {
  const auto third_step = [](const std::string& precision) {
    Trainer trainer(jobs::builtin_task,
                    fmt::format(R"(
      model = {{kind = "llama", layers = 1, heads = 2, kv_heads = 1, width = 64, context = 150}}
      data = {{kind = "random"}}
      train = {{batch = 3, precision = "{}"}})",
                                precision),
                    device());
    for (const Step step : {Step{1}, Step{2}}) trainer.train(step);
    return trainer.train(Step{3});
  };
  const StepResult exact = third_step("f32");
  const StepResult rounded = third_step("bf16");
  EXPECT_NEAR(rounded.loss, exact.loss, 0.002 * exact.loss);
  EXPECT_NEAR(rounded.gradient_norm, exact.gradient_norm, 0.02 * exact.gradient_norm);
}

TEST_P(Replicas, GiveOneLossAndGradientHoweverRaggedRowsAreCut) {
  const auto run = [&](int micro_batch) {
    Trainer trainer(tagging({}, ragged_rows()), fmt::format("train = {{batch = 32, micro_batch = {}}}", micro_batch),
                    device());
    return std::pair(trainer.measure(Step{1}), trainer.evaluate());
  };
  const auto [whole, whole_scores] = run(32);
  for (const int micro_batch : {1, 4, 5}) {
    const auto [cut, scores] = run(micro_batch);
    EXPECT_NEAR(cut.loss, whole.loss, 1e-5);
    EXPECT_NEAR(cut.gradient_norm, whole.gradient_norm, 1e-6);
    EXPECT_NEAR(scores.at("loss"), whole_scores.at("loss"), 1e-5);
    EXPECT_EQ(scores.at("accuracy"), whole_scores.at("accuracy"));
  }
}

TEST_P(Replicas, LeaveFrozenAndUnusedParametersAloneUnderWeightDecay) {
  const Tagger model;
  model.body.weight.freeze();
  Trainer trainer(tagging(model, ragged_rows()), "train.batch = 32\noptimizer.weight_decay = 0.5", device());
  const NamedTensors before = trainer.replica().snapshot().model;
  trainer.train(Step{1});
  for (const auto& [name, values] : trainer.replica().snapshot().model) {
    EXPECT_EQ(values == before.at(name), name == "body.weight" || name.starts_with("unused")) << name;
  }
}

TEST_P(Replicas, SkipAStepThatIsNotFiniteAndChangeNothing) {
  Trainer trainer(tagging({}, ragged_rows(true)), "train = {batch = 32, micro_batch = 8}", device());
  const ReplicaState before = trainer.replica().snapshot();
  EXPECT_TRUE(trainer.train(Step{1}).skipped);
  EXPECT_EQ(trainer.replica().snapshot().model, before.model);
  EXPECT_EQ(trainer.replica().snapshot().optimizer, before.optimizer);
}

TEST_P(Replicas, ReportEachBucketOnlyOnceItIsComplete) {
  Trainer trainer(jobs::builtin_task, cnn_job(12), device(), 2);
  Replica& replica = trainer.replica();
  ASSERT_GE(replica.buckets().size(), 2);
  replica.accumulate({Step{1}, 0}, {}, {});
  const std::vector<float> expected = contents(replica, 0, device());

  std::int64_t reported = 0;
  replica.accumulate({Step{1}, 0}, {.buffer = 1}, [&](int bucket, Fence /*complete*/) {
    const std::vector<float> found = contents(replica, 1, device());
    EXPECT_EQ(replica.buckets()[bucket].begin, reported);
    reported = replica.buckets()[bucket].end;
    EXPECT_TRUE(std::equal(found.begin(), found.begin() + reported, expected.begin()));
    EXPECT_EQ(found == expected, reported == std::ssize(found)) << "a bucket is held back until the end";
  });
  EXPECT_EQ(reported, std::ssize(expected));
}

// The gradient of `late` is the very tensor that the gradient of `early` is computed from.
TEST_P(Replicas, LeaveABucketAloneOnceItIsReported) {
  struct Sum : nn::Module {
    nn::Parameter early{*this, "early", {1 << 15, 8}, nn::Init::normal(0.1)};
    nn::Parameter late{*this, "late", {1 << 15, 8}, nn::Init::normal(0.1)};
  };
  const auto forward = [](const Sum& net, const Batch& batch) {
    const Tensor weight = matmul(net.early, ones({8, 8}, {batch.inputs.device()})) + net.late;
    return classification(linear(slice(batch.inputs, 1, 0, 2), weight), slice(batch.targets, 1, 0, 2));
  };
  Trainer trainer([&](const Config&) { return Task{Sum{}, ragged_rows(), forward}; }, "train.batch = 4", device());
  Replica& replica = trainer.replica();
  const auto backend = detail::make_backend(device(), {});
  ASSERT_EQ(replica.buckets().size(), 2);
  replica.accumulate({Step{1}, 0}, {}, [&](int bucket, Fence /*complete*/) {
    const Range range = replica.buckets()[bucket];
    const std::vector<float> found = contents(replica, 0, device());
    EXPECT_TRUE(
        std::all_of(found.begin() + range.begin, found.begin() + range.end, [](float x) { return std::isfinite(x); }));
    backend->fill(&replica.buffer(0)[range.begin], std::byte{0xff},
                  range.size() * sizeof(float));  // As a reduction may.
    backend->synchronize();
  });
}

TEST_P(Replicas, GoOnFromASnapshotToTheSameBytesAlsoWhenUpdatedRangeByRange) {
  const std::string job = cnn_job(5, "bf16");
  Trainer first(jobs::builtin_task, job, device());
  Trainer second(jobs::builtin_task, job, device());
  first.train(Step{1});
  first.train(Step{2});
  second.replica().restore(first.replica().snapshot());
  for (const Step step : {Step{3}, Step{4}}) {
    EXPECT_EQ(second.measure(step).loss, first.train(step).loss);
    for (const Range range : second.replica().buckets()) second.replica().update(step, range);
  }
  EXPECT_EQ(second.replica().snapshot().model, first.replica().snapshot().model);
  EXPECT_EQ(second.replica().snapshot().optimizer, first.replica().snapshot().optimizer);
}

TEST_P(Replicas, GiveTheSameBytesWhereverMuonsUpdateIsCut) {
  const std::string job = cnn_job(12) + "\noptimizer.kind = \"muon\"";
  Trainer whole(jobs::builtin_task, job, device());
  Trainer cut(jobs::builtin_task, job, device());
  whole.train(Step{1});
  cut.measure(Step{1});
  const std::int64_t size = cut.replica().buckets().back().end;
  std::vector<std::int64_t> cuts;
  for (std::int64_t place = 0; place <= size; place += 512) cuts.push_back(cut.replica().cut_before(place));
  cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
  EXPECT_THAT(cuts.size(), ::testing::AllOf(::testing::Gt(3), ::testing::Lt(10))) << "a matrix is never cut";
  for (std::size_t i = 1; i < cuts.size(); ++i) cut.replica().update(Step{1}, {cuts[i - 1], cuts[i]});
  EXPECT_EQ(cut.replica().snapshot().model, whole.replica().snapshot().model);
  EXPECT_EQ(cut.replica().snapshot().optimizer, whole.replica().snapshot().optimizer);
}

TEST_P(Replicas, AreNotMisledByWrongHints) {
  Trainer trainer(jobs::builtin_task, cnn_job(4), device());
  const double loss = trainer.measure(Step{2}).loss;
  for (std::int64_t i = 0; i < 100; ++i) trainer.replica().prefetch({Step{3 + i}, 1});
  EXPECT_EQ(trainer.measure(Step{2}).loss, loss);
  EXPECT_NE(trainer.measure(Step{3}).loss, loss);
}

TROUPE_ON_EVERY_DEVICE(Replicas);

TEST(Tasks, ThatReadAValueInTheirStepAreRefusedBeforeAnythingRuns) {
  const Task task{Tagger{}, ragged_rows(), [](const Tagger& net, const Batch& batch) {
                    return classification(sum(batch.inputs).item() > 0 ? net.body(batch.inputs) : batch.inputs,
                                          batch.targets);
                  }};
  EXPECT_THAT([&] { task.workload(Config::parse("")); }, refuses("traced once and then replayed"));
}

TEST(Tasks, RefuseBadKeysByName) {
  const auto with = [](const std::string& setting) {
    return [=] {
      const Config config = Config::parse(cnn_job(4), "job.toml", {setting});
      jobs::builtin_task(config).workload(config);
    };
  };
  EXPECT_THAT(with("model.channels=[8, 0]"), refuses("model.channels"));
  EXPECT_THAT(with("model.channels=[1, 1, 1, 1, 1]"), refuses("5 stages leave nothing"));
  EXPECT_THAT(with("model.dropout=1.0"), refuses("model.dropout"));
  EXPECT_THAT(with("optimizer.lr=-1"), refuses("optimizer.lr"));
  EXPECT_THAT(with("optimizer.betas=[0.9]"), refuses("optimizer.betas"));
  EXPECT_THAT(with("schedule.kind=cosin"), refuses("cosine"));
  EXPECT_THAT(with("schedule.kind=noam"), refuses("schedule.warmup is missing"));
  EXPECT_THAT(with("model.freeze=head.wieght"), refuses(R"(such as "head.weight", but "head.wieght" matches none)"));
  EXPECT_THAT(with("optimizer.groups.head.lr=0.1"), refuses("optimizer.groups.head.match is missing"));
  EXPECT_THAT(with(R"(eval.metrics=["acuracy"])"), refuses("names among loss, accuracy"));
}

}  // namespace
}  // namespace troupe::testing
