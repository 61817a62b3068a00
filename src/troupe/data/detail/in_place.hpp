#pragma once

#include "troupe/core/error.hpp"
#include "troupe/data/dataset.hpp"

namespace troupe::detail {

/// A data set that knows its types and writes each sample straight into a batch.
class InPlaceDataset : public data::Dataset {
 public:
  InPlaceDataset(std::int64_t size, TensorType input, TensorType target)
      : size_(size), input_(std::move(input)), target_(std::move(target)) {}

  std::int64_t size() const final { return size_; }

  data::Sample sample(std::int64_t index) const final {
    data::Sample sample{HostTensor(input_), HostTensor(target_)};
    copy_sample(index, sample.input.bytes(), sample.target.bytes());
    return sample;
  }

  void copy_sample(std::int64_t index, std::span<std::byte> input, std::span<std::byte> target) const final {
    check(index, input, target);
    write(index, input, target);
  }

 protected:
  void check(std::int64_t index, std::span<std::byte> input, std::span<std::byte> target) const {
    ensure(index >= 0 && index < size_, "a sample's index lies within its data set");
    ensure(input.size() == input_.bytes() && target.size() == target_.bytes(), "a batch's rows fit the samples");
  }

 private:
  /// The arguments have been checked, but the spans may have any alignment.
  virtual void write(std::int64_t index, std::span<std::byte> input, std::span<std::byte> target) const = 0;

  std::int64_t size_;
  TensorType input_;
  TensorType target_;
};

}  // namespace troupe::detail
