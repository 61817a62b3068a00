#include "troupe/jobs/detail/heads.hpp"

#include <utility>

#include "troupe/core/detail/keys.hpp"
#include "troupe/jobs/detail/class_weights.hpp"
#include "troupe/jobs/detail/job_data.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/reduction.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::detail {
namespace {

/// Each row so many times in a row.
Tensor repeat_rows(const Tensor& rows, std::int64_t times) {
  if (!rows.defined()) return rows;
  Shape shape = rows.shape();
  shape.insert(shape.begin() + 1, times);
  return flatten(expand(unsqueeze(rows, 1), shape), 0, 1);
}

}  // namespace

Head::Head(const Config& config, const data::Splits& data) : signature_(signature_of(data)), classes_(data.classes) {
  if (classes_ == 0) {
    for (const auto& [key, value] : config.entries()) {
      config.require(!key.starts_with("loss."), key, "no value, since the labels are numbers and not classes");
    }
    return;
  }
  class_weights_ = read_class_weights(config, data);
  constexpr std::string_view key = "loss.label_smoothing";
  if (config.find<double>(key)) label_smoothing_ = read_fraction(config, key, 0);
}

Output Head::operator()(const Tensor& outputs, const Tensor& targets, const Tensor& shares) const {
  if (outputs.rank() == 3) {
    const std::int64_t members = outputs.size(1);
    return (*this)(flatten(outputs, 0, 1), repeat_rows(targets, members), repeat_rows(shares, members));
  }

  Tensor labels = targets;
  Tensor weights = shares;
  if (signature_.weighted) {
    const std::vector<Tensor> parts = split(targets, {targets.size(1) - 1, 1}, 1);
    labels = signature_.multi_label ? parts[0] : flatten(parts[0]);
    weights = shares.defined() ? shares * flatten(parts[1]) : flatten(parts[1]);
  }
  if (classes_ == 0) return of_number(flatten(outputs), labels, weights);

  ClassificationOptions options{.sample_weights = weights, .label_smoothing = label_smoothing_};
  if (!class_weights_.empty()) options.class_weights = Tensor(class_weights_, {classes_}, outputs.device());
  if (signature_.multi_label) return multi_label_classification(outputs, labels, options);
  return classification(outputs, signature_.weighted ? cast(labels, DType::i32) : labels, options);
}

/// The model and the loss work in deviations from the targets' mean, so that one learning rate suits any unit.
Output Head::of_number(const Tensor& outputs, const Tensor& targets, const Tensor& weights) const {
  const double mean = signature_.target_mean;
  const double deviation = signature_.target_deviation;
  Output output = regression(outputs, (targets - mean) / deviation);
  if (weights.defined()) {
    output.loss = sum(weights * square(output.predictions - output.targets));
    output.unweighted_count = std::exchange(output.count, sum(weights));
  }
  output.predictions = mean + (deviation * output.predictions);
  output.targets = targets;
  return output;
}

}  // namespace troupe::detail
