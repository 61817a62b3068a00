#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "troupe/core/error.hpp"
#include "troupe/core/host_tensor.hpp"

namespace troupe::data {

struct Sample {
  HostTensor input;
  HostTensor target;
};

/// What a data set throws for a sample that no process could make, with a message that names it. A job leaves the
/// sample out and goes on. It is not for trouble that another machine or another try might not have.
class DamagedSample : public InputError {
 public:
  using InputError::InputError;
};

/// One use of a sample in training.
struct Draw {
  std::int64_t index = 0;
  std::uint64_t key = 0;        ///< Follows from the job's seed, the step and the sample's place in the batch.
  std::uint64_t epoch_key = 0;  ///< Follows from the seed and the epoch.
};

/// What holding samples out has to know of one.
struct Identity {
  static constexpr std::int64_t no_class = -1;

  std::uint64_t content = 0;  ///< A digest of the input: equal for copies, whatever their targets.
  std::int64_t label = no_class;
};

/// How a person finds a sample in their files. Either part may be empty.
struct SampleSource {
  std::string place;    ///< As in "train.csv:212", or the path of an image.
  std::string excerpt;  ///< The start of what stands there.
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

  /// As `copy_augmented`, for samples that vary together from one epoch to the next, as the windows of a text do.
  virtual void copy_drawn(Draw draw, std::span<std::byte> input, std::span<std::byte> target) const {
    copy_augmented(draw.index, draw.key, input, target);
  }

  /// Whether making a sample takes much longer than copying it, so that several threads should make a batch.
  virtual bool costly() const { return false; }

  /// Differs between data sets that differ. By default it covers the size and a spread of up to 1,024 samples.
  virtual std::uint64_t fingerprint() const;

  /// By default it makes the sample, and tells nothing if that is costly.
  virtual std::optional<Identity> identity(std::int64_t index) const;

  /// For the report, which names the validation samples that a classifier gets most wrong.
  virtual SampleSource source(std::int64_t /*index*/) const { return {}; }

  /// What a person should know of how the data was read, such as what was cut or skipped: a short line each.
  virtual std::vector<std::string> notes() const { return {}; }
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
