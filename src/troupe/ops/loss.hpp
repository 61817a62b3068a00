#pragma once

// Losses in f32, one for each target, as with PyTorch's reduction "none". A task's `Output` takes their sum and count.

#include <optional>

#include "troupe/graph/tensor.hpp"

namespace troupe {

/// The f32 loss of each target[...] under logits[..., classes]. A negative target is ignored and has no loss; one
/// beyond the classes gives NaN.
Tensor cross_entropy(const Tensor& logits, const Tensor& targets);

struct CrossEntropyOptions {
  Tensor weight;                             ///< Of each class. PyTorch's mean divides by the targets' weights.
  std::optional<std::int32_t> ignore_index;  ///< A target that is ignored like the negative ones.
  double label_smoothing = 0;                ///< The share of each target that is spread evenly over all classes.
};

Tensor cross_entropy(const Tensor& logits, const Tensor& targets, const CrossEntropyOptions& options);

// These take a prediction and a target of one shape.

Tensor mse_loss(const Tensor& x, const Tensor& target);
Tensor l1_loss(const Tensor& x, const Tensor& target);

/// Half the squared difference up to `delta`, and linear beyond.
Tensor huber_loss(const Tensor& x, const Tensor& target, double delta = 1);

/// For probabilities, whose logarithms are kept above -100. One outside [0, 1] gives NaN.
Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& target);

/// `pos_weight`, if there is one, is broadcast and weighs the positive part of each target.
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target, const Tensor& pos_weight = {});

/// target * (log(target) - log_probs), where 0 * log(0) is 0. With `log_target`, the target is a logarithm too.
Tensor kl_div(const Tensor& log_probs, const Tensor& target, bool log_target = false);

struct CtcOptions {
  std::int32_t blank = 0;
  bool zero_infinity = false;  ///< Whether a sample too short for its targets has no loss, not an infinite one.
};

/// The CTC loss of each sample, from log_probs[steps, batch, classes], integer targets[batch, width], and how many
/// steps[batch] and targets[batch] of those are not padding. A length or a target that is out of range gives NaN.
Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CtcOptions& options = {});

}  // namespace troupe
