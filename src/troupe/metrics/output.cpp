#include "troupe/metrics/output.hpp"

#include "troupe/ops/detail/loss.hpp"
#include "troupe/ops/elementwise.hpp"

#include "troupe/ops/reduction.hpp"

namespace troupe {

Output classification(const Tensor& logits, const Tensor& targets) {
  const Tensor count = sum(cast(targets >= 0, DType::f32));
  return {.loss = detail::summed_cross_entropy(logits, targets), .count = count, .logits = logits, .targets = targets};
}

}  // namespace troupe
