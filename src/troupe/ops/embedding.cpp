#include "troupe/ops/embedding.hpp"

#include "troupe/graph/detail/node.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/embedding.hpp"
#include "troupe/ops/detail/quantized_weight.hpp"
#include "troupe/ops/detail/weight_products.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/indexing.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe {

std::vector<Tensor> detail::Embedding::gradient(const Backward& backward) const {
  return {Tensor(), apply(EmbeddingGradient(), {backward.gradients[0], backward.inputs[0]}, backward.inputs[1].type())};
}

Tensor embedding(const Tensor& indices, const Tensor& weight) {
  detail::expect(!is_floating(indices.dtype()) && is_floating(weight.dtype()) && weight.rank() == 2, "embedding",
                 "integer indices and a floating-point weight[count, width]", {indices, weight});
  if (const auto* const op = detail::made_by<detail::QuantizedWeight>(weight)) return embedding(indices, op->weight);
  const Tensor list = cast(flatten(indices), DType::i32);
  const TensorType type{indices.device().default_float, {indices.size(), weight.size(1)}};
  const Tensor kept = detail::as_kept(weight);  // A frozen table in bf16 is not widened whole.
  const Tensor rows = kept.dtype() != weight.dtype()
                          ? cast(index_select(kept, 0, list), type.dtype)
                          : detail::apply(detail::Embedding(), {list, cast(weight, DType::f32)}, type);
  Shape shape = indices.shape();
  shape.push_back(weight.size(1));
  return reshape(rows, shape);
}

}  // namespace troupe
