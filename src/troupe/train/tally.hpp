#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace troupe {

/// A sample that was left out, because its data set found it damaged.
struct SampleFault {
  std::int64_t sample = 0;  ///< Its index there.
  std::string fault;
};

/// A cell of the confusion matrix: a sample's class, and the one that the model gave it.
struct Confusion {
  std::int32_t label = 0;
  std::int32_t prediction = 0;

  auto operator<=>(const Confusion&) const = default;
};

/// A sample that the model gave another class than its own.
struct Mistake {
  std::int64_t place = 0;  ///< Among the samples of its tally.
  Confusion classes;
  double probability = 0;  ///< Of the prediction.
  double loss = 0;         ///< The cross-entropy of the label.
};

/// The sums and counts that evaluation takes over some samples. Adding tallies in order gives that of all their
/// samples.
struct Tally {
  static constexpr std::size_t most_mistakes = 50;

  std::int64_t samples = 0;
  std::map<std::string, std::vector<double>> sums;  ///< By metric.
  std::vector<SampleFault> damaged;                 ///< They are not among the samples.
  std::vector<std::string> answers;                 ///< To the job's prompts. One tally of an evaluation has them.

  // Of a classifier.
  std::map<Confusion, std::int64_t> confusions;  ///< How often each has occurred.
  std::vector<Mistake> mistakes;                 ///< Those with the greatest loss, the worst first.

  Tally& operator+=(const Tally& other);
};

/// A metric that is no one number: rows of counts, such as a confusion matrix.
using CountTable = std::vector<std::vector<std::int64_t>>;

}  // namespace troupe
