#pragma once

#include <filesystem>
#include <variant>

#include "troupe/data/dataset.hpp"

namespace troupe::data {

/// The target of a place that is only padding. Losses and metrics leave it out.
constexpr std::int32_t padding_target = -100;

struct TextOptions {
  std::filesystem::path path;
  std::int64_t context = 0;
  /// What to evaluate on: nothing, this fraction at the end of the file, or another file.
  std::variant<std::monostate, double, std::filesystem::path> valid;
};

/// A file's bytes as tokens of a vocabulary of 256. The file is mapped, so it may be larger than memory.
///
/// An input is i32[context] tokens, and its target the next token at each place. There is a training sample at every
/// offset. Validation samples follow one another and predict each byte once (but for a file's first, which follows
/// nothing), and the last is padded.
Splits text(const TextOptions& options);

}  // namespace troupe::data
