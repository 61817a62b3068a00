#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "troupe/graph/tensor.hpp"
#include "troupe/ops/loss.hpp"

namespace troupe {

/// How tokens make characters and words, for error rates. Without `decode`, each token is a character.
struct Spelling {
  std::optional<std::int32_t> separator;  ///< The token between words.

  /// The UTF-8 text of tokens, with white space between words; it wins over `separator`. It is kept for the whole job,
  /// and may be called from any thread.
  std::function<std::string(std::span<const std::int32_t>)> decode;
};

/// What a model makes of a micro-batch: its loss, and what metrics need.
///
/// The loss is a sum and a count. Each is added over the whole step before the one is divided by the other, so the
/// result does not depend on how a batch is cut.
struct Output {
  Tensor loss;         ///< A scalar: the sum over all targets.
  Tensor count;        ///< A scalar: how many targets that is.
  Tensor logits;       ///< [..., classes], with a row for each target, if the task has classes.
  Tensor targets;      ///< [...]. A negative class or token is padding.
  Tensor predictions;  ///< Numbers, classes or tokens. Where there are none, metrics take the argmax of the logits.
  Tensor embeddings;   ///< [batch, width]: what the last layer gets, if `troupe predict` may write it.
  std::optional<Spelling> spelling;  ///< Set if the rows of targets[batch, length] are sequences of tokens.

  /// Up to 12 named tensors with values for each sample, whose means each step reports beside its loss. A name is made
  /// of small letters, digits and underscores.
  std::vector<std::pair<std::string, Tensor>> figures;

  Tensor unweighted_count;  ///< If `count` is a sum of weights: how many targets there are, for `mae` and `rmse`.
};

/// The cross-entropy of logits[..., classes] for targets[...], of which negative ones are ignored.
Output classification(const Tensor& logits, const Tensor& targets);

/// These change the loss and its count, and no other metric.
struct ClassificationOptions {
  Tensor class_weights;        ///< f32 [classes]
  Tensor sample_weights;       ///< f32, one for each row of the logits.
  double label_smoothing = 0;  ///< The share of each target that is spread evenly over what it could be.
};

/// The same with PyTorch's weights and smoothing. The count is the sum of the targets' weights.
Output classification(const Tensor& logits, const Tensor& targets, const ClassificationOptions& options);

/// The binary cross-entropy of logits[batch, labels] for targets of that shape: 1 where a sample has a label, 0 where
/// it has not, and negative where that is unknown. A class's weight is that of its ones, as PyTorch's `pos_weight` is.
Output multi_label_classification(const Tensor& logits, const Tensor& targets,
                                  const ClassificationOptions& options = {});

/// The squared error of predictions for targets of the same shape. Where a bool `mask`, which is broadcast, does not
/// hold is padding: it is not counted, and both are 0 there in the output.
Output regression(const Tensor& predictions, const Tensor& targets, const Tensor& mask = {});

struct SequenceOptions {
  Tensor predictions;  ///< Tokens [batch, any length] in place of the argmax, of which negative ones are padding.
  Spelling spelling;
};

/// The cross-entropy of logits[batch, length, vocabulary] for targets[batch, length], of which negative ones are
/// ignored.
Output sequence(const Tensor& logits, const Tensor& targets, const SequenceOptions& options = {});

struct TranscriptionOptions {
  Tensor lengths;  ///< If given, integer [batch]: the steps from there on are padding.
  CtcOptions ctc;
  Spelling spelling;
};

/// The CTC loss of logits[batch, steps, vocabulary], over the number of targets[batch, width], each row of which may
/// end in negative ones. It predicts the likeliest token of each step, less repeats and blanks.
Output transcription(const Tensor& logits, const Tensor& targets, const TranscriptionOptions& options = {});

}  // namespace troupe
