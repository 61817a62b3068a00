#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "troupe/core/host_tensor.hpp"

namespace troupe::data {

struct Sample {
  HostTensor input;
  HostTensor target;
};

/// Numbered samples, all of the types of the first. Its functions may be called from any thread.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual std::int64_t size() const = 0;

  /// The same sample for the same index, in every process.
  virtual Sample sample(std::int64_t index) const = 0;

  /// Writes a sample into its rows of a batch. Override it to spare the allocations of `sample`.
  virtual void copy_sample(std::int64_t index, std::span<std::byte> input, std::span<std::byte> target) const;

  /// What training calls in place of `copy_sample`. Override it to vary the sample at random, as by a crop or a flip.
  /// All chance must come from `key`, which follows from the job's seed, the step and the sample's place in the batch.
  virtual void copy_augmented(std::int64_t index, std::uint64_t /*key*/, std::span<std::byte> input,
                              std::span<std::byte> target) const {
    copy_sample(index, input, target);
  }

  /// Whether making a sample takes much longer than copying it, so that several threads should make a batch.
  virtual bool costly() const { return false; }

  /// Differs between data sets that differ. By default it covers the size and a spread of up to 1,024 samples.
  virtual std::uint64_t fingerprint() const;
};

class Preparation;

/// What a job trains on and is judged on.
struct Splits {
  std::shared_ptr<const Dataset> train;
  std::shared_ptr<const Dataset> valid;  ///< Null for a job without evaluation.
  std::int64_t classes = 0;              ///< Targets lie in [0, classes); 0 if they are not classes, or it is unknown.
  std::shared_ptr<const Preparation> preparation;  ///< Null if nothing but this data can be read.
};

}  // namespace troupe::data
