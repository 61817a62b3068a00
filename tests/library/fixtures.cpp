#include "tests/library/fixtures.hpp"

#include <cmath>

namespace troupe::testing {

void require(Device device) {
  try {
    describe(device);
  } catch (const InputError&) {
    GTEST_SKIP() << "needs a GPU";
  }
}

std::vector<std::string> kernels_of(const detail::Program& program) {
  std::vector<std::string> names;
  names.reserve(program.instructions.size());
  for (const detail::Instruction& instruction : program.instructions) names.push_back(instruction.op->name());
  return names;
}

// A test program that was copied to another machine runs in a checkout there.
std::filesystem::path in_checkout(const std::filesystem::path& path) {
  return std::filesystem::exists("tests/reference") ? path : TROUPE_SOURCE_DIR / path;
}

const NamedTensors& reference(const char* name) {
  static std::map<std::string, NamedTensors> files;
  if (!files.contains(name)) {
    files[name] = safetensors::load(in_checkout(std::string("tests/reference/") + name + ".safetensors"));
  }
  return files[name];
}

NamedTensors with_prefix(const NamedTensors& tensors, const std::string& prefix) {
  NamedTensors found;
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with(prefix)) found[name.substr(prefix.size())] = tensor;
  }
  return found;
}

::testing::AssertionResult close_to(const HostTensor& actual, const HostTensor& expected, double tolerance) {
  if (actual.type() != expected.type()) {
    return ::testing::AssertionFailure() << to_string(actual.type()) << " is not " << to_string(expected.type());
  }
  if (expected.type().dtype != DType::f32) return ::testing::AssertionResult(actual == expected) << "integers differ";

  const auto wanted = expected.values<float>();
  std::vector<float> sizes;
  for (const float value : wanted) {
    if (std::isfinite(value)) sizes.push_back(std::abs(value));
  }
  // The upper quartile: unlike a mean it is not swayed by one huge value, and unlike a median not by a ReLU's zeros.
  std::ranges::sort(sizes);
  std::erase(sizes, 0.F);
  const double typical = sizes.empty() ? 0 : sizes[sizes.size() * 3 / 4];
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const double got = actual.values<float>()[i];
    const bool close = std::isfinite(wanted[i])
                           ? std::abs(got - wanted[i]) <= tolerance * (std::abs(wanted[i]) + typical)
                           : got == wanted[i] || (std::isnan(got) && std::isnan(wanted[i]));
    if (!close) return ::testing::AssertionFailure() << "element " << i << " is " << got << ", expected " << wanted[i];
  }
  return ::testing::AssertionSuccess();
}

std::shared_ptr<const data::Dataset> rows_of(const HostTensor& inputs, const HostTensor& targets,
                                             std::vector<std::int64_t> rows) {
  struct Rows final : data::Dataset {
    HostTensor inputs;
    HostTensor targets;
    std::vector<std::int64_t> rows;

    std::int64_t size() const override { return std::ssize(rows); }
    data::Sample sample(std::int64_t index) const override {
      return {row(inputs, rows[index]), row(targets, rows[index])};
    }

    static HostTensor row(const HostTensor& all, std::int64_t index) {
      TensorType type = all.type();
      type.shape.erase(type.shape.begin());
      return {type, all.bytes().subspan(index * type.bytes(), type.bytes())};
    }
  };
  auto dataset = std::make_shared<Rows>();
  dataset->inputs = inputs;
  dataset->targets = targets;
  dataset->rows = std::move(rows);
  return dataset;
}

Trainer::Trainer(const TaskFactory& make_task, const std::string& job, Device device, int buffers) {
  const Config config = Config::parse(job);
  job_ = Job::read(config);
  job_.train.micro_batch = job_.train.micro_batch.value_or(job_.train.batch);
  workload_ = make_task(config).workload(config);
  config.reject_unknown_keys();
  replica_ = workload_->make_replica(job_, {.device = device, .threads = 1, .buffers = buffers});
}

StepResult Trainer::measure(Step step) {
  if (Acting* const acting = replica_->acting(); acting != nullptr && acting->groups(step) > 0) {
    acting->begin(step, {0, acting->groups(step)});
    while (!acting->advance()) {
    }
    acting->end();
  }
  const std::int64_t count = Timeline(job_, workload_->outline().train_samples).micro_batches(step);
  for (std::int64_t index = 0; index < count; ++index) replica_->prefetch({step, index});
  for (std::int64_t index = 0; index < count; ++index) replica_->accumulate({step, index}, {.add = index > 0}, {});
  replica_->measure(step);
  return replica_->result(step);
}

StepResult Trainer::train(Step step) {
  const StepResult result = measure(step);
  replica_->update(step, {0, replica_->buckets().back().end});
  if (Acting* const acting = replica_->acting()) acting->commit(step);
  return result;
}

Tally Trainer::tally() {
  Tally tally;
  const std::int64_t samples = workload_->outline().valid_samples;
  for (std::int64_t begin = 0; begin < samples; begin += *job_.train.micro_batch) {
    tally += replica_->evaluate({begin, std::min(begin + *job_.train.micro_batch, samples)});
  }
  return tally;
}

}  // namespace troupe::testing
