#pragma once

#include <map>
#include <memory>
#include <string>

#include "troupe/core/device.hpp"
#include "troupe/train/replica.hpp"

namespace troupe::data {
struct Splits;
}

namespace troupe {

/// What a coordinator knows of a model and its data.
struct Outline {
  std::int64_t train_samples = 0;
  std::int64_t valid_samples = 0;  ///< 0 for a job without evaluation.
  std::uint64_t data_fingerprint = 0;
  std::map<std::string, TensorType> model;  ///< Each tensor of the model, frozen or not.
  std::uint64_t frozen_fingerprint = 0;     ///< Of the frozen parameters, or 0 if they follow from the job.
  std::string preparation;                  ///< How files become samples, as JSON to keep with the model; may be empty.
  std::string published;                    ///< The files that came with the model, as JSON for its export; or empty.

  struct Metric {
    std::string name;
    bool higher_is_better = false;
  };
  std::vector<Metric> metrics;  ///< What evaluation reports. The first is the main one: "loss", if it has that.

  std::vector<std::string> notes;  ///< What a person should know of how the data was read, a line each.

  /// Whether the size of a micro-batch changes more than rounding, as it does under BatchNorm.
  bool micro_batch_matters = false;

  std::vector<std::string> classes;  ///< Their names; empty if the data has none.

  std::vector<std::string> prompts;  ///< That the model answers at each evaluation.

  std::vector<std::string> figures;  ///< What each step reports beside its loss.

  std::string summary;                        ///< In place of a line that counts the samples; may be empty.
  std::string held_out = "held-out samples";  ///< What evaluation counts.

  /// The last strategy, in the order of their declaration, that the replicas can follow.
  Job::Strategy most_sharded = Job::Strategy::fully_sharded;
};

struct ReplicaOptions {
  Device device;
  int threads = 1;       ///< For a CPU's kernels.
  int buffers = 1;       ///< How many gradient buffers.
  bool training = true;  ///< If not, it only evaluates, and its state is the model alone.
  int data_threads = 1;  ///< For making samples.

  /// For the replica to call now and then within long work, so that it does not count as stuck.
  std::function<void()> progress = [] {};

  /// The same where an `evaluate` or an `accumulate` could be broken off, which this does by throwing.
  std::function<void()> may_break_off = [] {};
};

/// The bytes that a replica takes on its device, by kind.
struct MemoryPlan {
  std::size_t parameters = 0;
  std::size_t gradients = 0;
  std::size_t optimizer = 0;
  std::size_t activations = 0;
  std::size_t data = 0;

  std::size_t total() const { return parameters + gradients + optimizer + activations + data; }
};

/// What a replica takes, whichever shards it owns.
struct MemoryNeeds {
  MemoryPlan base;           ///< With none.
  MemoryPlan shards;         ///< What all of them would add. It is nothing under `allreduce`.
  double largest_shard = 1;  ///< As a share of them all.
  std::size_t state = 0;     ///< The bytes of a checkpoint.
  std::size_t sums = 0;      ///< What being the first owner of all shards would add.
  std::size_t loading = 0;   ///< Of the host's memory, while published weights are loaded.
  double recomputation = 0;  ///< About how much the job's activation budget adds to a step's time: 0.1 for a tenth.
  std::string advice;        ///< What would make it need less, if not a smaller model.
};

/// A parameter that no step changes. Each worker loads it itself, so it is no part of the state.
struct FrozenTensor {
  std::string dtype;  ///< As safetensors spells it: that of the file it comes from, or else "F32".
  Shape shape;
  std::function<std::vector<std::byte>()> read;
};

/// What training on one sample amounts to. Each is 0 if it is unknown.
struct SampleWork {
  std::int64_t tokens = 0;       ///< With any padding.
  double flops = 0;              ///< Of the products, convolutions and attention in both passes, without recomputation.
  double environment_steps = 0;  ///< That are taken for it.
};

/// A model with its data, loss, optimizer and metrics, as the cluster sees it. Making one allocates no parameters.
class Workload {
 public:
  virtual ~Workload() = default;

  virtual const Outline& outline() const = 0;

  /// Null if the samples do not come from data sets.
  virtual const data::Splits* data() const { return nullptr; }

  /// Digests of the samples to train on, for a later job that must not be scored on them. It may be empty.
  virtual std::string learnt() const { return {}; }

  /// A replica at step 0 with its plans built, which may take seconds. The job's `micro_batch` must be set.
  virtual std::unique_ptr<Replica> make_replica(const Job& job, const ReplicaOptions& options) const = 0;

  /// What `make_replica` would allocate, if that can be known beforehand. The job's sharding must be settled.
  virtual std::optional<MemoryNeeds> memory(const Job& /*job*/, int /*buffers*/) const { return std::nullopt; }

  /// It may trace the model. The job's `micro_batch` must be set.
  virtual SampleWork work(const Job& /*job*/) const { return {}; }

  /// The tensors of the outline's model that its replicas leave out of checkpoints.
  virtual std::map<std::string, FrozenTensor> frozen(const Job& /*job*/) const { return {}; }

  /// The value of each of the outline's metrics.
  virtual std::map<std::string, double> report(const Tally& tally) const = 0;

  /// The metrics that are tables, which the outline does not list.
  virtual std::map<std::string, CountTable> tables(const Tally& /*tally*/) const { return {}; }
};

}  // namespace troupe
