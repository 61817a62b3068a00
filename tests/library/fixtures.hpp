#pragma once

#include <gmock/gmock.h>

#include <filesystem>

#include "troupe/graph/detail/plan.hpp"
#include "troupe/troupe.hpp"

namespace troupe::testing {

/// Skips the calling test if the device is not present.
void require(Device device);

/// The base of tests that run on the CPU and on a GPU. Instantiate them with TROUPE_ON_EVERY_DEVICE.
class OnDevice : public ::testing::TestWithParam<const char*> {
 protected:
  void SetUp() override { require(device()); }
  static Device device() { return Device::parse(GetParam()); }
};

#define TROUPE_ON_EVERY_DEVICE(Suite) \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::Values("cpu", "cuda"), [](const auto& test) { return test.param; })

/// Sets the planner's switches while it lives.
class PlannedWith {
 public:
  explicit PlannedWith(detail::PlanOptions options) : before_(std::exchange(detail::plan_options(), options)) {}
  PlannedWith(const PlannedWith&) = delete;
  PlannedWith& operator=(const PlannedWith&) = delete;
  ~PlannedWith() { detail::plan_options() = before_; }

 private:
  detail::PlanOptions before_;
};

/// The name of each instruction.
std::vector<std::string> kernels_of(const detail::Program& program);

/// A file or folder of the repository.
std::filesystem::path in_checkout(const std::filesystem::path& path);

/// A file of tests/reference.
const NamedTensors& reference(const char* name);

/// The tensors whose names begin with `prefix`, without it.
NamedTensors with_prefix(const NamedTensors& tensors, const std::string& prefix);

/// Each element is within `tolerance` times the sum of its own size and a typical one. Where
/// `expected` is not finite, `actual` is the same.
::testing::AssertionResult close_to(const HostTensor& actual, const HostTensor& expected, double tolerance);

/// Matches a function that throws an InputError whose message holds this text.
inline auto refuses(const std::string& text) {
  return ::testing::ThrowsMessage<InputError>(::testing::HasSubstr(text));
}

/// The rows of two tensors as inputs and targets.
std::shared_ptr<const data::Dataset> rows_of(const HostTensor& inputs, const HostTensor& targets,
                                             std::vector<std::int64_t> rows);

/// A replica with what it was made from, driven as a lone worker drives it.
class Trainer {
 public:
  Trainer(const TaskFactory& make_task, const std::string& job, Device device, int buffers = 1);

  Replica& replica() { return *replica_; }
  const Workload& workload() const { return *workload_; }

  /// Fills buffer 0 for a step and measures it.
  StepResult measure(Step step);
  StepResult train(Step step);

  /// All of the validation set.
  Tally tally();
  std::map<std::string, double> evaluate() { return workload_->report(tally()); }

 private:
  Job job_;
  std::unique_ptr<Workload> workload_;
  std::unique_ptr<Replica> replica_;
};

}  // namespace troupe::testing
