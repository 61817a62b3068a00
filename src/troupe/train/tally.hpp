#pragma once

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

/// The sums and counts that evaluation takes over some samples. Adding tallies gives that of all their samples.
struct Tally {
  std::int64_t samples = 0;
  std::map<std::string, std::vector<double>> sums;  ///< By metric.
  std::vector<SampleFault> damaged;                 ///< They are not among the samples.
  std::vector<std::string> answers;                 ///< To the job's prompts. One tally of an evaluation has them.

  Tally& operator+=(const Tally& other);
};

/// A metric that is no one number: rows of counts, such as a confusion matrix.
using CountTable = std::vector<std::vector<std::int64_t>>;

}  // namespace troupe
