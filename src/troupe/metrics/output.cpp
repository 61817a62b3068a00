#include "troupe/metrics/output.hpp"

#include "troupe/ops/creation.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/loss.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/reduction.hpp"

namespace troupe {

Output classification(const Tensor& logits, const Tensor& targets) {
  const Tensor count = sum(cast(targets >= 0, DType::f32));
  return {.loss = detail::summed_cross_entropy(logits, targets), .count = count, .logits = logits, .targets = targets};
}

Output regression(const Tensor& predictions, const Tensor& targets) {
  detail::expect(predictions.shape() == targets.shape(), "regression", "a prediction for each target",
                 {predictions, targets});
  const Tensor wide = cast(predictions, DType::f32);
  return {.loss = sum(square(wide - targets)),
          .count = full({}, static_cast<double>(targets.size()), {targets.device(), DType::f32}),
          .targets = targets,
          .predictions = wide};
}

}  // namespace troupe
