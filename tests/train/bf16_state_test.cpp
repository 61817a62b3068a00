// optimizer.precision = "bf16"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "tests/library/fixtures.hpp"
#include "troupe/train/detail/traced_task.hpp"
#include "troupe/train/detail/tracer.hpp"

namespace troupe::testing {
namespace {

const std::string state_in_bf16 = "\noptimizer.precision = 'bf16'\n";
const std::string random_data = "\ndata.kind = 'random'\ntrain.batch = 4\ntrain.micro_batch = 4\ntrain.exact = true\n";
const std::string small_cnn = "model = {kind = 'cnn', channels = [8, 8], hidden = [33]}" + random_data;
const std::string small_llama = "model = {kind = 'llama', layers = 1, width = 64, context = 16}" + random_data;
const std::string small_gpt2 = "model = {kind = 'gpt2', layers = 1, width = 64, context = 16}" + random_data;

NamedTensors widened(NamedTensors tensors) {
  for (auto& [name, values] : tensors) {
    if (values.type().dtype == DType::bf16) values = cast(Tensor(values), DType::f32).read();
  }
  return tensors;
}

double mean_of(const HostTensor& values) { return mean(cast(Tensor(values), DType::f32)).item(); }

struct Level : nn::Module {
  static constexpr int size = 1 << 14;
  nn::Parameter weight{*this, "weight", {size}, nn::Init::constant(1)};
};

/// Every weight has this gradient in every step.
TaskFactory sloping(float slope) {
  return [=](const Config& /*config*/) {
    const auto samples = rows_of({std::vector{slope}, {1, 1}}, {std::vector{0}, {1}}, {0});
    return Task{Level{}, {samples}, [](const Level& net, const Batch& batch) {
                  return Output{.loss = sum(net.weight * sum(batch.inputs)),
                                .count = ones({}, {batch.inputs.device(), DType::f32})};
                }};
  };
}

class Bf16State : public OnDevice {
 protected:
  static std::vector<std::string> precisions() { return {"train.precision = 'f32'\n", "train.precision = 'bf16'\n"}; }
};

// Below 1, bf16 has steps of 2^-8, so rounding to the nearest would lose every one of these updates.
TEST_P(Bf16State, UpdatesFarBelowOneStepAddUp) {
  Trainer trainer(sloping(1),
                  "train = {batch = 1, steps = 200}\noptimizer.kind = 'sgd'\noptimizer.lr = 5e-5" + state_in_bf16,
                  device());
  for (int step = 1; step <= 200; ++step) trainer.train(Step{step});
  const HostTensor weights = trainer.replica().snapshot().model.at("weight");
  const double moved = 200 * 5e-5;
  const double variance = moved * (0x1p-8 - 5e-5);  // Of a binomial count of whole steps.
  EXPECT_NEAR(mean_of(weights), 1 - moved, 4 * std::sqrt(variance / Level::size));
  EXPECT_NEAR(mean(square(cast(Tensor(weights), DType::f32) - (1 - moved))).item(), variance, 0.05 * variance);
}

TEST_P(Bf16State, TheSecondMomentDecaysByAThousandth) {
  Trainer trainer(sloping(0), "train = {batch = 1, steps = 200}" + state_in_bf16, device());
  ReplicaState state = trainer.replica().snapshot();
  state.optimizer.at("weight.exp_avg_sq") = state.model.at("weight");
  trainer.replica().restore(state);
  for (int step = 1; step <= 200; ++step) trainer.train(Step{step});
  EXPECT_NEAR(mean_of(trainer.replica().snapshot().optimizer.at("weight.exp_avg_sq")), std::pow(0.999, 200), 1e-3);
}

TEST_P(Bf16State, ASkippedStepChangesNoByte) {
  Trainer healthy(sloping(0.3), "train.batch = 1" + state_in_bf16, device());
  healthy.train(Step{1});
  const ReplicaState before = healthy.replica().snapshot();
  Trainer trainer(sloping(NAN), "train.batch = 1" + state_in_bf16, device());
  trainer.replica().restore(before);
  EXPECT_TRUE(trainer.train(Step{1}).skipped);
  EXPECT_TRUE(trainer.replica().snapshot().model == before.model);
  EXPECT_TRUE(trainer.replica().snapshot().optimizer == before.optimizer);
}

TEST_P(Bf16State, OnlyWhatIsTrainedIsKeptInBf16AndItStartsFromTheNearestValues) {
  const NamedTensors wide = Trainer(jobs::builtin_task, small_cnn, device()).replica().snapshot().model;
  const ReplicaState state = Trainer(jobs::builtin_task, small_cnn + state_in_bf16, device()).replica().snapshot();
  for (const auto& [name, values] : wide) {
    const DType dtype = name.find("running_") == std::string::npos ? DType::bf16 : DType::f32;
    EXPECT_TRUE(state.model.at(name) == cast(Tensor(values), dtype).read()) << name;
  }
  for (const auto& [name, values] : state.optimizer) {
    EXPECT_EQ(values.type().dtype, name == "step" ? DType::i32 : DType::bf16) << name;
  }
}

TEST_P(Bf16State, AStepEndsNextToWhereItDoesInF32FromTheSameState) {
  for (const std::string& precision : precisions()) {
    for (std::string job :
         {small_cnn + "optimizer.kind = 'muon'", small_cnn + "optimizer.kind = 'adagrad'", small_llama,
          small_llama + "lora.rank = 4", small_gpt2 + "optimizer.kind = 'rmsprop'\noptimizer.momentum = 0.5"}) {
      SCOPED_TRACE(job.insert(0, precision));
      Trainer narrow(jobs::builtin_task, job + state_in_bf16, device());
      Trainer wide(jobs::builtin_task, job, device());
      narrow.train(Step{1});
      const ReplicaState state = narrow.replica().snapshot();
      wide.replica().restore({widened(state.model), widened(state.optimizer)});
      const StepResult expected = wide.train(Step{2});
      const StepResult result = narrow.train(Step{2});
      EXPECT_EQ(result.loss, expected.loss);
      EXPECT_EQ(result.gradient_norm, expected.gradient_norm);
      for (const auto part : {&ReplicaState::model, &ReplicaState::optimizer}) {
        const NamedTensors wanted = wide.replica().snapshot().*part;
        for (const auto& [name, values] : widened(narrow.replica().snapshot().*part)) {
          EXPECT_TRUE(close_to(values, wanted.at(name), 0x1p-7)) << name;
        }
      }
    }
  }
}

TEST_P(Bf16State, AReplicaGoesOnFromASnapshotToTheSameBytesWhereverItsUpdateIsCut) {
  const std::string job =
      precisions().back() + small_llama + state_in_bf16 + "optimizer.groups.mlp = {match = ['*.mlp.*'], kind = 'muon'}";
  Trainer whole(jobs::builtin_task, job, device());
  Trainer cut(jobs::builtin_task, job, device());
  whole.train(Step{1});
  cut.replica().restore(whole.replica().snapshot());
  whole.train(Step{2});
  cut.measure(Step{2});
  const std::int64_t size = cut.replica().buckets().back().end;
  for (std::int64_t place = 0, begin = 0; begin < size; place += 11 * Replica::block) {
    const std::int64_t end = cut.replica().cut_before(std::min(place, size));
    if (end > begin) cut.replica().update(Step{2}, {std::exchange(begin, end), end});
  }
  EXPECT_TRUE(cut.replica().snapshot().model == whole.replica().snapshot().model);
  EXPECT_TRUE(cut.replica().snapshot().optimizer == whole.replica().snapshot().optimizer);
}

TEST_P(Bf16State, TrainingEndsNearTheLossOfF32) {
  struct Net : nn::Module {
    nn::Linear body{*this, "body", 8, 64};
    nn::Linear head{*this, "head", 64, 2};
  };
  manual_seed(0);
  const Tensor inputs = randn({2048, 8});
  const Tensor sides = flatten(slice(inputs, 1, 0, 1) * slice(inputs, 1, 1, 2)) + (0.3 * randn({2048})) > 0;
  std::vector<std::int64_t> rows(2048);
  std::iota(rows.begin(), rows.end(), 0);
  const auto samples = rows_of(inputs.read(), cast(sides, DType::i32).read(), rows);
  const TaskFactory task = [&](const Config& /*config*/) {
    return Task{Net{}, {samples, samples}, [](const Net& net, const Batch& batch) {
                  return classification(net.head(relu(net.body(batch.inputs))), batch.targets);
                }};
  };
  const auto final_loss = [&](const std::string& settings) {
    Trainer trainer(task,
                    precisions().back() +
                        "train.batch = 64\ntrain.steps = 600\nschedule.kind = 'cosine'\noptimizer.lr = 3e-3" + settings,
                    device());
    for (int step = 1; step <= 600; ++step) trainer.train(Step{step});
    return trainer.evaluate().at("loss");
  };
  const double expected = final_loss("");
  EXPECT_LT(expected, 0.7 * std::log(2));
  EXPECT_NEAR(final_loss(state_in_bf16), expected, 0.01 * expected);
}

TROUPE_ON_EVERY_DEVICE(Bf16State);

detail::Tracer tracer_of(const std::string& job) {
  const Config config = Config::parse(job + state_in_bf16 + "train.precision = 'bf16'");
  return {detail::TracedTask::of(jobs::builtin_task(config))->recipe(config), Job::read(config), Device::cpu()};
}

/// Expects so many tensors of state to be updated by one kernel a stretch, with nothing else of their size in memory.
void expect_fused_update(const detail::Tracer& tracer, Range range, int tensors) {
  std::size_t kernels = 0;
  std::size_t bytes = 0;
  const detail::Program update = tracer.update(range, range);
  for (const detail::Instruction& instruction : update.instructions) {
    if (const detail::View& result = instruction.outputs.front().view; result.dtype != DType::bf16) {
      EXPECT_LE(result.size(), result.dtype == DType::i32 ? 33 * 128 : 1) << describe(instruction);
      continue;
    }
    ++kernels;
    for (const auto& [value, view] : instruction.outputs) bytes += view.type().bytes();
    for (const auto& [value, view] : instruction.inputs) {
      bytes += view.contiguous() && is_floating(view.dtype) ? view.type().bytes() : 0;
    }
  }
  EXPECT_LE(kernels, tracer.layout().stretches(range).size());
  EXPECT_EQ(bytes, range.size() * (4 + (tensors * (2 + 2))));
}

TEST(Bf16Update, IsOneKernelAStretchThatMovesOnlyTheGradientAndTheState) {
  const std::string model = "model = {kind = 'mlp', hidden = [256, 256]}" + random_data;
  for (const auto& [optimizer, tensors] : {std::pair("kind = 'adamw'", 3),
                                           {"amsgrad = true", 4},
                                           {"kind = 'sgd'", 1},
                                           {"kind = 'adagrad'", 2},
                                           {"kind = 'rmsprop'\noptimizer.momentum = 0.9\noptimizer.centered = true", 4},
                                           {"groups.biases = {match = ['*.bias'], weight_decay = 0, lr = 0.1}", 3}}) {
    SCOPED_TRACE(optimizer);
    for (const auto& [average, all] : {std::pair("", tensors), {"\noptimizer.ema = 0.99", tensors + 1}}) {
      SCOPED_TRACE(average);
      const detail::Tracer tracer = tracer_of(model + "optimizer." + optimizer + average);
      expect_fused_update(tracer, {0, tracer.layout().trained_size}, all);
      for (const Range shard : tracer.layout().shards) expect_fused_update(tracer, shard, all);
      for (const int blocks : {1, 4, 37}) expect_fused_update(tracer, {0, blocks * Replica::block}, all);
    }
  }
}

TEST(Bf16Update, LeavesAStepNothingToWidenButTheWeightsOfNorms) {
  for (const std::string& model : {small_llama, small_gpt2}) {
    const detail::Program step = tracer_of(model).accumulate(4, false);
    for (const detail::Instruction& instruction : step.instructions) {
      for (const auto& [value, view] : instruction.inputs) {
        if (step.values[value].slot != detail::slot::state) continue;
        EXPECT_EQ(view.dtype, DType::bf16) << describe(instruction);
        EXPECT_TRUE(instruction.op->name() != "copy" || view.size() == 64) << describe(instruction);
      }
    }
  }
}

}  // namespace
}  // namespace troupe::testing
