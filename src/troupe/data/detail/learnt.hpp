#pragma once

// What a model has been trained on, in a form that is small enough to keep and outlasts the data's files.

#include <filesystem>
#include <optional>
#include <string>

#include "troupe/data/dataset.hpp"
#include "troupe/data/detail/sketch.hpp"

namespace troupe::detail {

/// The training data of one run.
struct Learnt {
  Sketch samples;   ///< Or documents, or conversations.
  Sketch passages;  ///< Of running text, which may be cut up in another way the next time.

  static Learnt of(const data::Dataset& train);

  /// The share of the validation data that it has, if that is more than new data of this kind would have in common.
  std::optional<double> overlap_with_valid(const data::Splits& data) const;
};

/// The bytes of a learnt.bin.
std::string encode_learnt(std::span<const Learnt> runs);

/// Empty if the file is not there. Throws an InputError if it is damaged.
std::vector<Learnt> read_learnt(const std::filesystem::path& file);

}  // namespace troupe::detail
