#include "troupe/data/hold_out.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "troupe/core/detail/permutation.hpp"
#include "troupe/core/error.hpp"

namespace troupe::data {
namespace {

/// A run of one fixed shuffle of a data set.
class Share final : public Dataset {
 public:
  Share(std::shared_ptr<const Dataset> whole, std::int64_t begin, std::int64_t size)
      : whole_(std::move(whole)), begin_(begin), size_(size) {}

  std::int64_t size() const override { return size_; }
  Sample sample(std::int64_t index) const override { return whole_->sample(source(index)); }

  void copy_sample(std::int64_t index, std::span<std::byte> input, std::span<std::byte> target) const override {
    whole_->copy_sample(source(index), input, target);
  }

  void copy_augmented(std::int64_t index, std::uint64_t key, std::span<std::byte> input,
                      std::span<std::byte> target) const override {
    whole_->copy_augmented(source(index), key, input, target);
  }

  bool costly() const override { return whole_->costly(); }

  std::uint64_t fingerprint() const override {
    return detail::derive(detail::derive(whole_->fingerprint(), begin_), size_);
  }

 private:
  std::int64_t source(std::int64_t index) const {
    constexpr std::uint64_t key = detail::derive(0, "hold out");
    detail::ensure(index >= 0 && index < size_, "a sample's index lies within its data set");
    return detail::shuffled(key, whole_->size(), begin_ + index);
  }

  std::shared_ptr<const Dataset> whole_;
  std::int64_t begin_;
  std::int64_t size_;
};

}  // namespace

Splits hold_out(const Splits& splits, double fraction) {
  if (!(fraction > 0 && fraction < 1)) {
    throw InputError(fmt::format("the fraction to hold out is {}, expected more than 0 and less than 1", fraction));
  }
  const std::int64_t size = splits.train ? splits.train->size() : 0;
  if (size < 2) throw InputError(fmt::format("holding samples out takes at least 2, and the data has {}", size));
  const auto held = std::clamp<std::int64_t>(std::llround(fraction * static_cast<double>(size)), 1, size - 1);
  return {.train = std::make_shared<Share>(splits.train, held, size - held),
          .valid = std::make_shared<Share>(splits.train, 0, held),
          .classes = splits.classes,
          .preparation = splits.preparation};
}

}  // namespace troupe::data
