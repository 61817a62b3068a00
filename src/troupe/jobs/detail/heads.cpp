#include "troupe/jobs/detail/heads.hpp"

#include "troupe/jobs/detail/job_data.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::detail {

Head::Head(const Config& /*config*/, const data::Splits& data)
    : signature_(signature_of(data)), classes_(data.classes) {}

Output Head::operator()(const Tensor& outputs, const Tensor& targets) const {
  if (classes_ > 0) return classification(outputs, targets);

  // The model and the loss work in deviations from the targets' mean, so that one learning rate suits any unit.
  const double mean = signature_.target_mean;
  const double deviation = signature_.target_deviation;
  Output output = regression(flatten(outputs), (targets - mean) / deviation);
  output.predictions = mean + (deviation * output.predictions);
  output.targets = targets;
  return output;
}

}  // namespace troupe::detail
