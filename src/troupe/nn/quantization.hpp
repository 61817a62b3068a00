#pragma once

// Quantizing a trained model. Its code stays as it is: a quantized parameter still gives a Tensor, and `linear`,
// `matmul` and `embedding` use the codes behind that. It cannot be trained, and `state` gives it dequantized.

#include <optional>

#include "troupe/core/quantized.hpp"
#include "troupe/nn/module.hpp"

namespace troupe::nn {

struct QuantizeOptions {
  CodeType type = CodeType::int8;  ///< An `Embedding` is int8 whatever this is.

  /// How many neighbours share a scale, where that divides a dimension; else, or if it is 0, all of an output do. By
  /// default 0 for codes of 8 bits, and 32 for smaller ones.
  std::optional<std::int64_t> block;

  std::vector<std::string> keep;  ///< Patterns for parameters that stay f32.
};

/// Merges any adapters, and quantizes each parameter of two or more dimensions. One that is not finite is an error.
void quantize(const Module& module, const QuantizeOptions& options = {});

/// As `Module::state`, with the quantized parameters as they are.
QuantizedState quantized_state(const Module& module);

/// The inverse of `quantized_state`. A tensor that is missing, unknown or misshapen is an error, and nothing has
/// changed.
void load_quantized(const Module& module, const QuantizedState& state);

}  // namespace troupe::nn
