#pragma once

#include <filesystem>
#include <functional>
#include <memory>

#include "troupe/data/dataset.hpp"
#include "troupe/train/workload.hpp"

namespace troupe::detail {

class HostState;
struct Inference;

/// Makes a replica's samples with that replica's own weights, and evaluates it by letting it act or answer.
class Collector {
 public:
  /// What it works with, all of which outlives it.
  struct Setting {
    const Inference& weights;
    const data::Splits& data;
    const Timeline& timeline;
    std::uint64_t seed;
    std::int64_t micro_batch;
    HostState& state;                ///< Empty in a replica that only evaluates.
    std::function<void()> progress;  ///< These two are as in ReplicaOptions.
    std::function<void()> may_break_off;

    /// To be called after it has written to a variable that is not trained.
    std::function<void()> refresh;
  };

  virtual ~Collector() = default;

  /// Writes the samples at these places of a step's batch. They follow from the state and the step.
  virtual void make_samples(Step step, Range places, std::span<std::byte> inputs, std::span<std::byte> targets) = 0;

  /// With one sum for each metric of its `Collection`.
  virtual Tally evaluate(Range samples) = 0;

  virtual Acting* acting() { return nullptr; }

  /// Equal for equal `HostState`. It need not read all of that.
  virtual std::uint64_t digest() const { return 0; }

  /// The values of its collection's figures, at a step that is open or among the last few.
  virtual std::vector<double> figures(Step /*step*/) const { return {}; }
};

/// What is known of a task's collectors before there is one.
struct Collection {
  std::function<std::unique_ptr<Collector>(const Collector::Setting&)> make;
  TensorType input;  ///< Of one sample.
  TensorType target;
  std::map<std::string, TensorType> state;  ///< What it keeps in its `HostState`.
  std::vector<Outline::Metric> metrics;     ///< Each is a mean over the held-out samples.
  std::vector<std::string> figures;

  // As in `Outline`, `SampleWork` and `MemoryNeeds`
  std::string summary;
  std::string held_out;
  Job::Strategy most_sharded = Job::Strategy::allreduce;
  double environment_steps = 0;
  std::string advice;

  /// Unless it is empty, this writes an animation of the model as it is now.
  std::function<void(const std::filesystem::path&)> write_episode;

  /// What it takes beside its state: of the host's memory, of the device's, and about how much of the arena.
  struct Needs {
    std::size_t host = 0;
    std::size_t device = 0;
    std::size_t arena = 0;
  };
  std::function<Needs(const Job&)> needs;
};

}  // namespace troupe::detail
