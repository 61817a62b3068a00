#pragma once

// Which samples are trained on, and which are held out.

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "troupe/data/dataset.hpp"

namespace troupe::detail {

/// Some of a data set's samples, by number.
class Selection {
 public:
  explicit Selection(std::vector<std::int64_t> numbers) : size_(std::ssize(numbers)), numbers_(std::move(numbers)) {}

  /// `size` places from `begin` on, of one fixed shuffle of `whole` samples. It needs no memory.
  Selection(std::int64_t whole, std::int64_t begin, std::int64_t size) : whole_(whole), begin_(begin), size_(size) {}

  std::int64_t size() const { return size_; }
  std::int64_t operator[](std::int64_t place) const;

  /// Of these samples of a data set with the fingerprint `whole`.
  std::uint64_t fingerprint(std::uint64_t whole) const;

 private:
  std::int64_t whole_ = 0;
  std::int64_t begin_ = 0;
  std::int64_t size_;
  std::vector<std::int64_t> numbers_;
};

struct Split {
  Selection train;
  Selection valid;
  std::vector<std::string> notes;
};

/// Has this thread take a fraction as the first edition did, for a job that goes on from one of its runs.
void use_first_split(bool is_used);

/// Whether it does, as it always has in the first edition.
bool splits_as_first_edition();

/// Throws an InputError unless this fraction of so many samples can be held out.
void check_split(std::int64_t samples, double fraction);

/// Holds out a fraction of samples of which nothing is known but their number.
Split split_at_random(std::int64_t samples, double fraction);

/// Holds out a fraction of each class. Copies of a sample stay on one side, each class keeps a sample to train on, and
/// both sides keep the samples' order. The result depends on which contents are equal, and not on their values. In the
/// first edition it is `split_at_random`.
Split split_by_class(std::span<const data::Identity> samples, double fraction);

/// The numbers of the training samples that have a copy among the validation samples, in order. Throws an InputError if
/// that is all of them. In the first edition it must not be called.
std::vector<std::int64_t> find_copies(std::int64_t samples,
                                      const std::function<std::uint64_t(std::int64_t)>& content_of,
                                      std::span<const data::Identity> valid);

/// The training samples less what `find_copies` finds, and all validation samples.
Split split_without_copies(std::int64_t samples, const std::function<std::uint64_t(std::int64_t)>& content_of,
                           std::span<const data::Identity> valid);
Split split_without_copies(std::span<const data::Identity> train, std::span<const data::Identity> valid);

/// Empty if the data set cannot tell.
std::vector<data::Identity> identities_of(const data::Dataset& samples);

/// Takes both sides from `splits.train`; or the validation samples from `splits.valid`, if `valid_is_apart`.
data::Splits apply_split(const data::Splits& splits, Split split, bool valid_is_apart = false);

/// For validation data from other files: leaves their copies out of training. The first edition leaves them in.
data::Splits without_copies_of_valid(const data::Splits& splits);

}  // namespace troupe::detail
