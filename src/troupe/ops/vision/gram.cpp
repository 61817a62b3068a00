#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/matmul.hpp"
#include "troupe/ops/reduction.hpp"
#include "troupe/ops/shaping.hpp"
#include "troupe/ops/vision.hpp"

namespace troupe {

Tensor gram_matrix(const Tensor& features) {
  detail::expect(is_floating(features.dtype()) && features.rank() >= 3, "gram_matrix",
                 "floating-point features[batch, channels, ...]", {features});
  const Tensor rows = flatten(detail::widened(features), 2);
  const auto elements = static_cast<double>(std::max<std::int64_t>(rows.size(1) * rows.size(2), 1));
  return matmul(rows, transpose(rows, 1, 2)) / elements;
}

Tensor gram_loss(const Tensor& features, const Tensor& target) {
  const Tensor own = gram_matrix(features);
  const Tensor wanted = gram_matrix(target);
  detail::expect(own.size(1) == wanted.size(1) && (wanted.size(0) == 1 || wanted.size(0) == own.size(0)), "gram_loss",
                 "features, and a target with their channels for each sample or once for all", {features, target});
  return mean(square(own - wanted), {1, 2});
}

}  // namespace troupe
