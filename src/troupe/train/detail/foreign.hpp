#pragma once

// What an adapter for another framework takes from Troupe: the job's keys, and its samples. Adapters are compiled in
// their users' projects, so this one header of detail/ is installed, and includes only public ones.

#include "troupe/data/dataset.hpp"
#include "troupe/train/workload.hpp"

namespace troupe::detail {

struct Recipe;

/// What a job file says of a model that is not made of our modules.
struct ForeignJob {
  std::shared_ptr<const Recipe> recipe;
  Outline outline;  ///< Without the model's tensors.
  bool accuracy = false;
  std::vector<std::string> frozen;
  double peak_rate = 0;
  std::function<double(Step step, Step last)> schedule;

  /// Reads and checks `model.freeze`, which chooses among the parameters, `optimizer.lr`, `schedule` and
  /// `eval.metrics`.
  static ForeignJob read(const Config& config, data::Splits data, std::span<const std::string> parameters);
};

/// Throws an InputError that names the first tensor that is missing, unexpected or of another type.
void expect_tensors(const NamedTensors& state, const std::map<std::string, TensorType>& expected,
                    std::string_view what);

/// Brings micro-batches into the host's memory, with the order, augmentation and loading ahead of any other job.
class HostFeeder {
 public:
  /// Samples stacked along a new first dimension.
  struct Rows {
    TensorType type;
    void* values = nullptr;
  };

  /// The rows are valid until it returns.
  using Use = std::function<void(const Rows& inputs, const Rows& targets)>;

  HostFeeder(const ForeignJob& foreign, const Job& job, int threads);
  ~HostFeeder();

  void announce(MicroBatch micro_batch);
  void feed(MicroBatch micro_batch, const Use& use);
  void feed_validation(Range samples, const Use& use);
  std::chrono::nanoseconds time_waiting() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace troupe::detail
