#pragma once

#include <array>
#include <cmath>
#include <numeric>

#include "tests/actors/support/toy.hpp"
#include "troupe/train/acting.hpp"

namespace troupe::toy {

/// The toy's acting phase, which boils all experience down to one number.
class ToyActing final : public Acting {
 public:
  /// `observe` gives what a group sees with the weights of the moment.
  ToyActing(const Options& options, std::function<float(std::int64_t)> observe)
      : options_(options), observe_(std::move(observe)) {}

  float committed = 0;

  /// What a step learns from.
  float in(Step step) const { return step == open_ ? gathered_ : committed; }

  std::int64_t groups(Step step) const override {
    return (step.number - 1) % options_.acts_every == 0 ? std::ssize(of_groups_) : 0;
  }

  void begin(Step step, Range groups) override {
    open_ = step;
    left_ = groups;
    of_groups_.fill(NAN);
    gathered_ = NAN;
  }

  bool advance() override {
    if (left_.size() == 0) return true;
    const std::int64_t group = left_.begin++;
    options_.on_act(open_, group);
    of_groups_[group] = committed + observe_((open_.number * std::ssize(of_groups_)) + group);
    return left_.size() == 0;
  }

  std::span<std::byte> experience(Range groups) override {
    return std::as_writable_bytes(std::span(of_groups_).subspan(groups.begin, groups.size()));
  }

  void end() override { gathered_ = std::accumulate(of_groups_.begin(), of_groups_.end(), 0.0F) / 10; }

  void commit(Step step) override {
    if (groups(step) > 0) committed = gathered_;
    open_ = {};
  }

 private:
  const Options& options_;
  std::function<float(std::int64_t)> observe_;
  Step open_;
  Range left_;
  std::array<float, 5> of_groups_{};
  float gathered_ = 0;
};

}  // namespace troupe::toy
