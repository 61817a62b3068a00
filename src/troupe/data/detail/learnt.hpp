#pragma once

// What a model has been trained on, in a form that is small enough to keep and outlasts the data's files.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "troupe/data/dataset.hpp"

namespace troupe::detail {

/// The least of some digests. They are a random sample of the different things, and the same one whatever their order.
struct Sketch {
  std::vector<std::uint64_t> digests;       ///< Sorted, each once.
  std::uint64_t limit = ~std::uint64_t{0};  ///< It has all that are at most this.
  double chance = 0;                        ///< The share of new things of their kind that would be among them.
};

class Learnt {
 public:
  explicit Learnt(const data::Splits& data);

  /// Nothing if the file is not there. Throws an InputError if it is damaged.
  static std::optional<Learnt> read(const std::filesystem::path& file);

  /// The bytes of that file.
  std::string encode() const;

  /// Whether it has more of the validation data than unrelated data of that kind would.
  bool overlaps_valid(const data::Splits& data) const;

 private:
  Learnt() = default;

  Sketch samples_;   ///< Or documents, or conversations.
  Sketch passages_;  ///< Of running text, which may be cut up in another way the next time.
};

}  // namespace troupe::detail
