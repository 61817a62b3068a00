#include "troupe/metrics/detail/mistakes.hpp"

#include <cmath>
#include <limits>

#include "troupe/metrics/detail/verdicts.hpp"
#include "troupe/ops/activation.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/indexing.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::detail {
namespace {

/// No metric of a user's can have this name.
constexpr std::string_view mistakes_name = "(mistakes)";

bool gives_each_a_class(const Output& output, std::int64_t samples) {
  const auto is_class_each = [&](const Tensor& x) { return !is_floating(x.dtype()) && x.shape() == Shape{samples}; };
  return !output.spelling && output.logits.defined() && output.logits.rank() == 2 && output.logits.size(0) == samples &&
         output.targets.defined() && is_class_each(output.targets) &&
         (!output.predictions.defined() || is_class_each(output.predictions));
}

std::vector<Tensor> verdict_on_each(const Output& output) {
  const Tensor predictions = cast(output.predictions, DType::i32);
  const Tensor probabilities = softmax(cast(output.logits, DType::f32), 1);
  return {cast(output.targets, DType::i32), predictions, gather(probabilities, 1, unsqueeze(predictions, 1)),
          cast(verdicts_on(output.logits, output.targets).losses, DType::f32)};
}

}  // namespace

std::optional<Metric> mistakes_metric(const ExampleOutput& example) {
  if (!gives_each_a_class(example(2), 2)) return std::nullopt;
  return Metric{.name = std::string(mistakes_name), .sums = verdict_on_each};
}

void add_to_tally(Tally& tally, const Metric& metric, std::span<const HostTensor> values) {
  if (metric.name != mistakes_name) {
    tally.sums[metric.name] = sums_from(metric, values);
    return;
  }
  const auto labels = values[0].values<std::int32_t>();
  const auto predictions = values[1].values<std::int32_t>();
  const auto probabilities = values[2].values<float>();
  const auto losses = values[3].values<float>();
  Tally found;
  for (std::int64_t i = 0; i < std::ssize(labels); ++i) {
    if (labels[i] < 0 || predictions[i] < 0) continue;
    const Confusion classes{labels[i], predictions[i]};
    ++found.confusions[classes];
    const double loss = std::isnan(losses[i]) ? std::numeric_limits<double>::infinity() : losses[i];  // So they sort.
    if (labels[i] != predictions[i]) found.mistakes.push_back({i, classes, probabilities[i], loss});
  }
  tally = std::move(found += tally);  // Which keeps the worst.
}

}  // namespace troupe::detail
