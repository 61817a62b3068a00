#pragma once

#include "troupe/data/dataset.hpp"

namespace troupe::data {

struct RandomOptions {
  Shape shape;  ///< Of one input.
  std::int64_t classes = 10;
  std::int64_t samples = 65536;  ///< An epoch's length.
  std::int64_t pool = 1024;      ///< How many of them are distinct: sample i is number i % pool.
  std::uint64_t seed = 0;
};

/// Seeded noise for benchmarks: f32 inputs in [0, 1) with i32 classes. The pool is also the validation set.
Splits random(const RandomOptions& options);

struct RandomTokensOptions {
  std::int64_t context = 0;
  std::int64_t vocabulary = 256;
  std::int64_t samples = 65536;
  std::int64_t pool = 1024;
  std::uint64_t seed = 0;
};

/// As `random`, for language models: an input is i32[context] tokens, and its target the next token at each place.
Splits random_tokens(const RandomTokensOptions& options);

}  // namespace troupe::data
