#include "troupe/metrics/output.hpp"

#include "troupe/graph/detail/trace.hpp"
#include "troupe/metrics/detail/verdicts.hpp"
#include "troupe/ops/activation.hpp"
#include "troupe/ops/creation.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/loss.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/indexing.hpp"
#include "troupe/ops/reduction.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe {

using detail::expect;

namespace {

/// Gives an output the sums of these losses and counts, each weighted by its sample's weight if there is one.
void add_up(Output& output, const Tensor& losses, const Tensor& counts, const Tensor& weights) {
  expect(!weights.defined() || weights.shape() == losses.shape(), "classification",
         "a sample's weight for each row of the logits", {output.logits, weights});
  output.loss = sum(weights.defined() ? weights * losses : losses);
  output.count = sum(weights.defined() ? weights * counts : counts);
}

}  // namespace

Output classification(const Tensor& logits, const Tensor& targets) {
  const Tensor count = sum(cast(targets >= 0, DType::f32));
  const bool evaluating = detail::Trace::current() != nullptr && !detail::Trace::current()->training;
  const Tensor loss =
      evaluating ? sum(detail::verdicts_on(logits, targets).losses) : detail::summed_cross_entropy(logits, targets);
  return {.loss = loss, .count = count, .logits = logits, .targets = targets};
}

Output classification(const Tensor& logits, const Tensor& targets, const ClassificationOptions& options) {
  const auto& [class_weights, sample_weights, smoothing] = options;
  if (!class_weights.defined() && !sample_weights.defined() && smoothing == 0) return classification(logits, targets);
  const Tensor losses = cross_entropy(logits, targets, {.weight = class_weights, .label_smoothing = smoothing});
  Tensor counts = cast(targets >= 0, DType::f32);
  if (class_weights.defined())
    counts = counts * reshape(index_select(class_weights, 0, flatten(clamp_min(targets, 0))), targets.shape());
  Output output{.logits = logits, .targets = targets};
  add_up(output, losses, counts, sample_weights);
  return output;
}

Output multi_label_classification(const Tensor& logits, const Tensor& targets, const ClassificationOptions& options) {
  const auto& [class_weights, sample_weights, smoothing] = options;
  constexpr std::string_view op = "multi_label_classification";
  expect(is_floating(logits.dtype()) && logits.rank() == 2 && targets.shape() == logits.shape(), op,
         "floating-point logits[batch, labels] and targets of that shape", {logits, targets});
  expect(smoothing >= 0 && smoothing <= 1, op, "label smoothing from 0 to 1");
  const Tensor given = cast(targets, DType::f32);
  const Tensor known = given >= 0;
  const Tensor losses =
      binary_cross_entropy_with_logits(logits, ((1 - smoothing) * given) + (smoothing / 2), class_weights);
  const auto as_labels = [&](const Tensor& holds) { return where(known, cast(holds, DType::i32), -1); };
  Output output{.logits = logits, .targets = as_labels(given > 0.5), .predictions = as_labels(logits > 0)};
  add_up(output, sum(where(known, losses, 0), {1}), sum(cast(known, DType::f32), {1}), sample_weights);
  return output;
}

Output regression(const Tensor& predictions, const Tensor& targets, const Tensor& mask) {
  expect(predictions.shape() == targets.shape(), "regression", "a prediction for each target", {predictions, targets});
  const Tensor wide = cast(predictions, DType::f32);
  if (mask.defined()) {
    expect(mask.dtype() == DType::boolean, "regression", "a bool mask", {mask});
    const Tensor kept = expand(mask, targets.shape());
    Output output = regression(where(kept, wide, 0), where(kept, targets, 0));
    output.count = sum(cast(kept, DType::f32));
    return output;
  }
  return {.loss = sum(square(wide - targets)),
          .count = full({}, static_cast<double>(targets.size()), {targets.device(), DType::f32}),
          .targets = targets,
          .predictions = wide};
}

Output sequence(const Tensor& logits, const Tensor& targets, const SequenceOptions& options) {
  expect(logits.rank() == 3 && targets.shape() == Shape{logits.size(0), logits.size(1)}, "sequence",
         "logits[batch, length, vocabulary] and targets[batch, length]", {logits, targets});
  if (const Tensor& given = options.predictions; given.defined()) {
    expect(!is_floating(given.dtype()) && given.rank() == 2 && given.size(0) == targets.size(0), "sequence",
           "targets[batch, length] and integer predictions[batch, any length]", {targets, given});
  }
  Output output = classification(logits, targets);
  output.predictions = options.predictions;
  output.spelling = options.spelling;
  return output;
}

Output transcription(const Tensor& logits, const Tensor& targets, const TranscriptionOptions& options) {
  expect(is_floating(logits.dtype()) && logits.rank() == 3 && !is_floating(targets.dtype()) && targets.rank() == 2 &&
             targets.size(0) == logits.size(0),
         "transcription", "floating-point logits[batch, steps, vocabulary] and integer targets[batch, width]",
         {logits, targets});
  const TensorOptions integers{logits.device(), DType::i32};
  const std::int64_t steps = logits.size(1);
  const Tensor lengths =
      options.lengths.defined() ? options.lengths : full({logits.size(0)}, static_cast<double>(steps), integers);
  const Tensor widths = sum(targets >= 0, {1});
  const Tensor log_probs = transpose(log_softmax(cast(logits, DType::f32), -1), 0, 1);
  const Tensor loss = sum(ctc_loss(log_probs, targets, lengths, widths, options.ctc));

  const Tensor likeliest = argmax(logits, -1);
  const Tensor previous = pad(likeliest, {1, -1}, {.value = -1});
  const Tensor spoken =
      likeliest != previous && likeliest != options.ctc.blank && arange(steps, integers) < unsqueeze(lengths, 1);
  return {.loss = loss,
          .count = cast(sum(widths), DType::f32),
          .targets = targets,
          .predictions = where(spoken, likeliest, -1),
          .spelling = options.spelling};
}

}  // namespace troupe
