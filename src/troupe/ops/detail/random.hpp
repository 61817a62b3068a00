#pragma once

#include "troupe/core/detail/hash.hpp"
#include "troupe/graph/detail/op.hpp"

namespace troupe::detail {

/// What random ops read from the device's memory, as an i32[4], so that a replay needs no new recording.
struct RandomCounters {
  std::uint64_t key = 0;
  std::uint64_t first_place = 0;  ///< Of the micro-batch, in its step's batch.

  static TensorType type() { return {DType::i32, {4}}; }
};

/// What sets one op's random numbers apart from the others'.
struct RandomStream {
  std::uint64_t number = 0;
  std::uint64_t words_per_sample = 0;
};

/// A stream for values of this shape, and the counters to use it with.
std::pair<RandomStream, Tensor> next_random_stream(const Shape& shape, Device device);

/// The random words of one op in one micro-batch.
class RandomWords {
 public:
  constexpr RandomWords(const RandomCounters& counters, RandomStream stream)
      : key_(derive(counters.key, stream.number)), first_(counters.first_place * stream.words_per_sample) {}

  constexpr std::uint64_t operator[](std::uint64_t index) const { return derive(key_, first_ + index); }

 private:
  std::uint64_t key_;
  std::uint64_t first_;
};

/// Turns the counters into random values: f32, or bool for `below`.
struct Random final : Op {
  enum class Kind : std::uint8_t { uniform, normal, below };

  Kind kind = Kind::uniform;
  float probability = 0;  ///< Of true, for `below`.
  RandomStream stream;

  std::string name() const override { return "random"; }
};

/// Random values that follow from the key alone.
Tensor keyed_random(Random::Kind kind, const Shape& shape, std::uint64_t key, Device device);

}  // namespace troupe::detail
