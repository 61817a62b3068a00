// The adapter's replica, call by call, on the CPU.

#include <gmock/gmock.h>
#include <torch/torch.h>

#include "troupe/core/error.hpp"
#include "troupe/data/random.hpp"
#include "troupe/libtorch.hpp"

namespace troupe::libtorch {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;
namespace optim = torch::optim;

struct Toy : torch::nn::Module {
  torch::nn::BatchNorm1d norm = register_module("norm", torch::nn::BatchNorm1d(4));
  torch::nn::Linear first = register_module("first", torch::nn::Linear(4, 600));
  torch::nn::Linear wide = register_module("wide", torch::nn::Linear(600, 600));  // A bucket of its own.
  torch::nn::Linear head = register_module("head", torch::nn::Linear(600, 3));
  torch::Tensor mask = register_buffer("mask", torch::full({2}, -std::numeric_limits<float>::infinity()));

  torch::Tensor forward(const torch::Tensor& x) { return head(wide(first(norm(x)).relu()).relu()); }
};

/// A replica of a toy, whose parts a test may replace before it calls `start`.
struct Rig {
  std::function<void(Toy&)> change = [](Toy&) {};
  std::function<Output(Toy&, const Batch&)> forward = [](Toy& toy, const Batch& batch) {
    return classification(toy.forward(batch.inputs), batch.targets);
  };
  std::vector<std::string> keys;
  data::Splits splits = data::random({.shape = {4}, .classes = 3, .samples = 64, .pool = 64});
  std::shared_ptr<Toy> toy;
  std::vector<Batch> seen;
  std::unique_ptr<Workload> workload;
  std::unique_ptr<Replica> replica;

  template <class MakeOptimizer>
  void start(const MakeOptimizer& make_optimizer) {
    const auto make_toy = [this] {
      change(*(toy = std::make_shared<Toy>()));
      return toy;
    };
    const auto watched = [this](Toy& model, const Batch& batch) { return forward(model, seen.emplace_back(batch)); };
    const Config config = Config::parse("train = {steps = 9, batch = 8, micro_batch = 8}", "job.toml", keys);
    workload = task(make_toy, splits, watched, make_optimizer).workload(config);
    replica = workload->make_replica(Job::read(config), {});
    seen.clear();
  }

  void start() {
    start([](Toy& model, double lr) { return optim::AdamW(model.parameters(), lr); });
  }

  StepResult commit(std::int64_t step) const {
    replica->measure({step});
    replica->update({step}, {0, std::ssize(replica->buffer(0))});
    return replica->result({step});
  }

  StepResult step(std::int64_t step) const {
    replica->accumulate({{step}, 0}, {}, {});
    return commit(step);
  }
};

bool same(const ReplicaState& one, const ReplicaState& other) {
  return one.model == other.model && one.optimizer == other.optimizer;
}

/// A user's own optimizer, as far as the adapter can tell.
struct OwnAdam : optim::Adam {
  using Adam::Adam;
};

template <class Optimizer, class Options>
void expect_resumes(const Options& options, const std::string& saved) {
  SCOPED_TRACE(typeid(Optimizer).name());
  const auto make = [&](Toy& toy, double /*lr*/) { return Optimizer(toy.parameters(), options); };
  Rig first;
  Rig second;
  first.start(make);
  second.start(make);
  second.step(7);
  second.replica->restore(first.replica->snapshot());  // Of step 0, where most have no state yet.
  first.step(1);
  second.step(1);
  EXPECT_TRUE(first.replica->snapshot().model == second.replica->snapshot().model);

  first.step(2);
  EXPECT_TRUE(first.replica->snapshot().optimizer.contains(saved));
  second.replica->restore(first.replica->snapshot());
  first.step(3);
  second.step(3);
  EXPECT_TRUE(first.replica->snapshot().model == second.replica->snapshot().model);
}

TEST(TorchReplica, EachOptimizerGoesOnFromItsSavedState) {
  expect_resumes<optim::SGD>(optim::SGDOptions(0.01).momentum(0.9), "head.bias.momentum_buffer");
  expect_resumes<optim::Adam>(optim::AdamOptions().amsgrad(true), "head.bias.max_exp_avg_sq");
  expect_resumes<optim::AdamW>(optim::AdamWOptions(), "head.bias.step");
  expect_resumes<optim::RMSprop>(optim::RMSpropOptions(1e-4).momentum(0.5).centered(true), "head.bias.grad_avg");
  expect_resumes<optim::Adagrad>(optim::AdagradOptions().lr_decay(0.1), "head.bias.sum");
  expect_resumes<OwnAdam>(optim::AdamOptions(), "archive");
}

/// Eight samples, of which the first few are damaged.
struct Spoilt : data::Dataset {
  std::int64_t damaged;

  explicit Spoilt(std::int64_t damaged) : damaged(damaged) {}

  std::int64_t size() const override { return 8; }

  data::Sample sample(std::int64_t index) const override {
    if (index < damaged) throw data::DamagedSample("it is damaged");
    return {HostTensor(std::vector<float>(4, static_cast<float>(index)), {4}), HostTensor(std::int32_t{1})};
  }
};

TEST(TorchReplica, ADamagedSampleCountsAsNone) {
  Rig rig;
  const auto samples = std::make_shared<Spoilt>(3);
  rig.splits = {samples, samples, 3};
  rig.start();
  rig.step(1);
  EXPECT_EQ(rig.seen.at(0).inputs.size(0), 5);
  EXPECT_EQ(rig.replica->damaged().size(), 3U);
  EXPECT_NEAR(rig.toy->norm->running_mean[0].item<float>(), 0.1 * (3 + 4 + 5 + 6 + 7) / 5, 1e-6);
  const Tally tally = rig.replica->evaluate({0, 8});
  EXPECT_EQ(tally.samples, 5);
  EXPECT_EQ(tally.damaged.size(), 3U);
  EXPECT_EQ(rig.replica->evaluate({0, 3}).samples, 0);
}

TEST(TorchReplica, AStateThatDoesNotFitChangesNothing) {
  Rig rig;
  rig.start();
  rig.step(1);
  ReplicaState lacking = rig.replica->snapshot();
  ReplicaState misshapen = lacking;
  lacking.optimizer.erase("wide.bias.exp_avg_sq");
  misshapen.model["wide.bias"] = HostTensor(1.0F);
  rig.step(2);
  const ReplicaState before = rig.replica->snapshot();
  EXPECT_THAT([&] { rig.replica->restore(lacking); }, ThrowsMessage<InputError>(HasSubstr("wide.bias.exp_avg_sq")));
  EXPECT_THAT([&] { rig.replica->restore(misshapen); }, ThrowsMessage<InputError>(HasSubstr("wide.bias")));
  EXPECT_TRUE(same(rig.replica->snapshot(), before));
}

TEST(TorchReplica, BuffersMoveOnCommitByTheMeanOverAllSamples) {
  Rig rig{.keys = {"train.micro_batch=5"}};
  rig.start();
  const ReplicaState fresh = rig.replica->snapshot();
  EXPECT_EQ(rig.toy->norm->num_batches_tracked.item<int>(), 0);
  rig.replica->accumulate({{1}, 0}, {}, {});
  rig.replica->accumulate({{1}, 1}, {.add = true}, {});
  rig.replica->evaluate({0, 5});
  EXPECT_TRUE(same(rig.replica->snapshot(), fresh));

  EXPECT_FALSE(rig.commit(1).skipped);
  const torch::Tensor five = rig.seen[0].inputs;
  const torch::Tensor three = rig.seen[1].inputs;
  EXPECT_TRUE(rig.toy->norm->running_mean.allclose(0.1 * torch::cat({five, three}).mean(0)));
  EXPECT_TRUE(rig.toy->norm->running_var.allclose(0.9 + (0.1 * (5 * five.var(0) + 3 * three.var(0)) / 8)));
  EXPECT_EQ(rig.toy->norm->num_batches_tracked.item<int>(), 1);
  EXPECT_TRUE(rig.toy->mask.isneginf().all().item<bool>());
}

TEST(TorchReplica, AStepThatIsNotFiniteChangesNothing) {
  Rig rig;
  rig.start();
  rig.step(1);
  const ReplicaState before = rig.replica->snapshot();
  const auto sound = std::exchange(rig.forward, [](Toy& toy, const Batch& batch) {
    return classification(toy.forward(batch.inputs) / 0.0, batch.targets);
  });
  EXPECT_TRUE(rig.step(2).skipped);
  EXPECT_TRUE(same(rig.replica->snapshot(), before));
  rig.forward = sound;
  EXPECT_FALSE(rig.step(3).skipped);
}

TEST(TorchReplica, WhatIsUnusedOrFrozenIsLeftAlone) {
  Rig rig{.keys = {"model.freeze=head.bias"}};
  rig.change = [](Toy& toy) {
    toy.first->bias.set_requires_grad(false);
    toy.norm->eval();
  };
  rig.start();
  const NamedTensors fresh = rig.replica->snapshot().model;
  rig.step(1);
  const ReplicaState once = rig.replica->snapshot();
  rig.forward = [](Toy& toy, const Batch& batch) {
    return classification(toy.head(toy.first(batch.inputs)), batch.targets);
  };
  rig.step(2);
  const ReplicaState twice = rig.replica->snapshot();
  for (const char* name : {"first.bias", "head.bias", "norm.running_mean"}) {
    EXPECT_TRUE(twice.model.at(name) == fresh.at(name)) << name;
  }
  EXPECT_FALSE(once.model.at("wide.weight") == fresh.at("wide.weight"));
  EXPECT_TRUE(twice.model.at("wide.weight") == once.model.at("wide.weight"));
  EXPECT_EQ(twice.optimizer.at("wide.weight.step"), HostTensor(1));
  EXPECT_EQ(twice.optimizer.at("head.weight.step"), HostTensor(2));
}

TEST(TorchReplica, AFrozenBatchNormKeepsItsBytesAndUsesItsStoredStatistics) {
  Rig by_job{.keys = {"model.freeze=norm"}};
  Rig by_code{.change = [](Toy& toy) {
    for (const torch::Tensor& parameter : toy.norm->parameters()) parameter.set_requires_grad(false);
  }};
  Rig evaluating{.change = [](Toy& toy) { toy.norm->eval(); }};
  evaluating.start();
  const double loss = evaluating.step(1).loss;
  for (Rig* const rig : {&by_job, &by_code}) {
    rig->start();
    const NamedTensors fresh = rig->replica->snapshot().model;
    EXPECT_EQ(rig->step(1).loss, loss);
    for (const char* name : {"norm.weight", "norm.running_mean", "norm.running_var", "norm.num_batches_tracked"}) {
      EXPECT_TRUE(rig->replica->snapshot().model.at(name) == fresh.at(name)) << name;
    }
  }
}

TEST(TorchReplica, GroupsKeepTheirRatiosAndASharedParameterMovesOnce) {
  Rig rig{.keys = {"optimizer.lr=0.5", "schedule.warmup=2"}};
  rig.change = [](Toy& toy) { toy.register_parameter("again", toy.head->bias); };
  rig.forward = [](Toy& toy, const Batch& /*batch*/) {
    return Output{toy.head->bias.sum() + toy.wide->bias.sum(), torch::tensor(2)};
  };
  rig.start([](Toy& toy, double lr) {
    optim::SGD optimizer(std::vector{toy.head->bias, toy.head->bias}, lr);
    optimizer.add_param_group({std::vector{toy.wide->bias}, std::make_unique<optim::SGDOptions>(lr / 10)});
    return optimizer;
  });
  const torch::Tensor head = rig.toy->head->bias.clone();
  const torch::Tensor wide = rig.toy->wide->bias.clone();
  EXPECT_EQ(rig.step(1).learning_rate, 0.25);
  EXPECT_TRUE(rig.toy->head->bias.allclose(head - (0.25 / 2)));
  EXPECT_TRUE(rig.toy->wide->bias.allclose(wide - (0.025 / 2)));
}

TEST(TorchReplica, ABucketLeavesCompleteWhileTheBackwardPassGoesOn) {
  Rig rig;
  rig.start();
  std::vector<float> sent;
  std::vector<bool> reached_first_layer;
  rig.replica->accumulate({{1}, 0}, {}, [&](int bucket, Fence /*complete*/) {
    const Range range = rig.replica->buckets()[bucket];
    const std::span<float> values = rig.replica->buffer(0).subspan(range.begin, range.size());
    sent.insert(sent.end(), values.begin(), values.end());
    reached_first_layer.push_back(rig.toy->first->weight.grad().any().item<bool>());
  });
  EXPECT_THAT(reached_first_layer, testing::ElementsAre(false, true));
  EXPECT_TRUE(std::ranges::equal(sent, rig.replica->buffer(0)));
}

/// For the targets 1, padding and 1, it gives class 1 the chances 3/4, 3/4 and 1/4.
void start_with_known_odds(Rig& rig) {
  rig.forward = [](Toy& toy, const Batch& /*batch*/) {
    EXPECT_EQ(toy.is_training(), torch::GradMode::is_enabled());
    const torch::Tensor odds = torch::tensor({1.0F, 3.0F, 1.0F, 3.0F, 3.0F, 1.0F}).view({1, 3, 2});
    return classification(odds.log(), torch::tensor({1, -100, 1}).view({1, 3}));
  };
  rig.start();
}

TEST(TorchReplica, EvaluationCountsOnlyTargetsThatAreNotPadding) {
  Rig rig;
  start_with_known_odds(rig);
  const auto scores = rig.workload->report(rig.replica->evaluate({0, 1}));
  EXPECT_NEAR(scores.at("loss"), -(std::log(0.75) + std::log(0.25)) / 2, 1e-6);
  EXPECT_EQ(scores.at("accuracy"), 0.5);
}

TEST(TorchReplica, TheMetricsOfClassesWorkOnItsLogits) {
  Rig rig{.keys = {"eval.metrics=['f1_binary', 'top2_accuracy', 'perplexity', 'confusion_matrix']"}};
  start_with_known_odds(rig);
  const Tally tally = rig.replica->evaluate({0, 1});
  const auto scores = rig.workload->report(tally);
  EXPECT_NEAR(scores.at("f1_binary"), 2 * 1 * 0.5 / (1 + 0.5), 1e-6);
  EXPECT_EQ(scores.at("top2_accuracy"), 1);
  EXPECT_NEAR(scores.at("perplexity"), 1 / std::sqrt(0.75 * 0.25), 1e-5);
  EXPECT_EQ(rig.workload->tables(tally).at("confusion_matrix"), (CountTable{{0, 0}, {1, 1}}));
  EXPECT_EQ(torch::get_num_threads(), ReplicaOptions().threads);
}

TEST(TorchReplica, ARegressionReportsItsErrors) {
  Rig rig;
  rig.forward = [](Toy&, const Batch&) { return regression(torch::tensor({1.0, 8.0}), torch::tensor({2.0, 1.0})); };
  rig.start();
  const auto scores = rig.workload->report(rig.replica->evaluate({0, 2}));
  EXPECT_EQ(scores, (std::map<std::string, double>{{"loss", (1 + 49) / 2.0}, {"mae", (1 + 7) / 2.0}, {"rmse", 5}}));
}

TEST(TorchReplica, WithoutMetricsOnlyAWorkerRunsTheModel) {
  Rig rig{.keys = {"eval.metrics=[]"}};
  rig.forward = [&](Toy& toy, const Batch& batch) {
    EXPECT_NE(rig.workload, nullptr);
    return classification(toy.forward(batch.inputs), batch.targets);
  };
  rig.start();
  EXPECT_THAT(rig.workload->report(rig.replica->evaluate({0, 2})), testing::ElementsAre(testing::Key("loss")));
}

TEST(TorchReplica, Bf16ComputesWithTheNewestWeights) {
  Rig rig{.keys = {"train.precision=bf16", "eval.metrics=[]"}};
  rig.forward = [](Toy& toy, const Batch& batch) {
    const torch::Tensor result = toy.first(batch.inputs);
    EXPECT_EQ(result.scalar_type(), torch::kBFloat16);
    return regression(result, torch::ones({8, 600}));
  };
  rig.start();
  const double before = rig.step(1).loss;
  rig.replica->accumulate({{1}, 0}, {}, {});
  EXPECT_LT(rig.commit(1).loss, before);
}

struct Forgetful : optim::SGD {
  using SGD::SGD;
  void save(torch::serialize::OutputArchive& /*archive*/) const override {}
};

TEST(TorchReplica, WhatCannotBeTrainedIsRefused) {
  const auto expect_refusal = [](Rig rig, const std::string& words, const auto&... make_optimizer) {
    EXPECT_THAT([&] { rig.start(make_optimizer...); }, ThrowsMessage<InputError>(HasSubstr(words)));
  };
  expect_refusal({.keys = {"train.strategy=sharded"}}, "allreduce");
  expect_refusal({.keys = {"optimizer.precision=bf16"}}, "the only one for a LibTorch model");
  expect_refusal({.keys = {"eval.metrics=['rmse']"}}, "rmse needs a predicted number");
  expect_refusal({.keys = {"model.freeze=['*']"}}, "not frozen");
  expect_refusal({.change = [](Toy& toy) { toy.head->to(torch::kHalf); }}, "head.weight");
  expect_refusal({.forward = [](Toy&, const Batch& batch) { return Output{batch.inputs}; }}, "scalars");
  const auto eager = [](Toy& toy, const Batch& batch) {
    if (toy.is_training()) toy.head->bias.sum().backward();
    return classification(toy.forward(batch.inputs), batch.targets);
  };
  expect_refusal({.forward = eager}, "backward()");
  expect_refusal({}, "LBFGS", [](Toy& toy, double) { return optim::LBFGS(toy.parameters()); });
  expect_refusal({}, "save()", [](Toy& toy, double lr) { return Forgetful(toy.parameters(), lr); });
  expect_refusal({}, "registered", [](Toy&, double lr) { return optim::SGD(std::vector{torch::ones({1})}, lr); });
}

}  // namespace
}  // namespace troupe::libtorch
