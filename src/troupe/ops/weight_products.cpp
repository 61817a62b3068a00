#include "troupe/ops/detail/weight_products.hpp"

#include <algorithm>
#include <numeric>

#include "troupe/graph/autodiff.hpp"
#include "troupe/graph/detail/node.hpp"
#include "troupe/ops/creation.hpp"
#include "troupe/ops/custom.hpp"
#include "troupe/ops/detail/elementwise.hpp"
#include "troupe/ops/detail/fp8.hpp"
#include "troupe/ops/detail/matmul.hpp"
#include "troupe/ops/detail/packed_weight.hpp"
#include "troupe/ops/detail/shaping.hpp"
#include "troupe/ops/detail/table.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/matmul.hpp"
#include "troupe/ops/random.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::detail {
namespace {

bool is_kept_in_bf16(const Tensor& x) { return x.dtype() == DType::bf16 && made_by<Placeholder>(x) != nullptr; }

/// One of the weights that a matrix is made of.
struct WeightPart {
  Tensor base;
  int outputs = 0;  ///< Its dimension that runs over the product's columns.
  Tensor adapted;   ///< The result of its AdaptedWeight, if it has one.

  std::int64_t columns() const { return base.size(outputs); }
  const AdaptedWeight& adapter() const { return *made_by<AdaptedWeight>(adapted); }

  /// The adapter's matrices [rank, k] and [n, rank].
  Tensor down() const { return as_rows(node_of(adapted).inputs[outputs == 0 ? 3 : 2]); }
  Tensor up() const { return as_rows(node_of(adapted).inputs[outputs == 0 ? 2 : 3]); }

  Tensor as_rows(const Tensor& matrix) const { return outputs == 0 ? matrix : transpose(matrix, 0, 1); }
};

void collect_parts(const Tensor& matrix, int outputs, std::vector<WeightPart>& parts) {
  const Tensor plain = before_cast(matrix);
  const std::vector<Tensor>& inputs = node_of(plain).inputs;
  if (made_by<Permute>(plain) != nullptr) {
    collect_parts(inputs[0], 1 - outputs, parts);
  } else if (const auto* const joined = made_by<Concat>(plain); joined != nullptr && joined->dim == outputs) {
    for (const Tensor& input : inputs) collect_parts(input, outputs, parts);
  } else if (made_by<AdaptedWeight>(plain) != nullptr) {
    parts.push_back({before_cast(inputs[1]), outputs, plain});
  } else {
    parts.push_back({plain, outputs});
  }
}

/// The bases as one matrix [n, k], if they were rounded to FP8 as one. Else an undefined tensor.
Tensor joined_in_fp8(std::span<const WeightPart> parts) {
  const auto first = Fp8Matrix::behind(parts.front().base);
  std::vector<Tensor> codes;
  for (const WeightPart& part : parts) {
    const auto kept = Fp8Matrix::behind(part.base);
    if (!first || !kept || part.outputs != parts.front().outputs || &node_of(kept->scale) != &node_of(first->scale))
      return {};
    codes.push_back(kept->codes);
  }
  return parts.front().as_rows(Fp8Matrix{concat(codes, parts.front().outputs), first->scale}.values());
}

/// The bases as one matrix [n, k], in bf16 if they all are, and else in `dtype`.
Tensor joined_bases(std::span<const WeightPart> parts, DType dtype) {
  if (const Tensor joined = joined_in_fp8(parts); joined.defined()) return joined;
  std::vector<Tensor> bases;
  for (const WeightPart& part : parts) {
    const std::vector<Tensor>& inputs = node_of(part.base).inputs;
    const auto* const packed = made_by<PackedWeight>(part.base);
    bases.push_back(part.as_rows(
        packed != nullptr ? unpack({inputs[1], inputs[2]}, packed->packing, {dtype, part.base.shape()}) : part.base));
  }
  if (std::ranges::count(bases, DType::bf16, &Tensor::dtype) < std::ssize(bases)) {
    for (Tensor& base : bases) base = cast(base, dtype);
  }
  return bases.size() == 1 ? bases.front() : concat(bases, 0);
}

/// A weight is widened or unpacked just before its product, and again for the gradient, so that it does not stay.
Tensor base_product(const Tensor& rows, std::span<const WeightPart> parts, const Tensor& bias) {
  return checkpoint([&] {
    const Tensor weight = joined_bases(parts, rows.dtype());
    const bool reads_bf16 = weight.dtype() == DType::bf16 && rows.device().kind == Device::Kind::cpu &&
                            std::gcd(weight.size(0), weight.size(1)) % Matmul::mixed_multiple == 0;
    return matrix_product(rows, transpose(reads_bf16 ? weight : cast(weight, rows.dtype()), 0, 1), bias);
  });
}

/// For each part that has an adapter, x after its first matrix. Without dropout they all share one product.
std::vector<Tensor> narrowed_inputs(const Tensor& x, std::span<const WeightPart> parts) {
  std::vector<Tensor> results;
  std::vector<Tensor> matrices;
  Shape ranks;
  const bool drops =
      std::ranges::any_of(parts, [](const auto& part) { return part.adapted.defined() && part.adapter().dropout > 0; });
  for (const WeightPart& part : parts) {
    if (!part.adapted.defined()) continue;
    matrices.push_back(part.down());
    ranks.push_back(matrices.back().size(0));
    if (drops) results.push_back(linear(dropout(x, part.adapter().dropout), matrices.back()));
  }
  if (drops) return results;
  return matrices.size() == 1 ? std::vector{linear(x, matrices.front())}
                              : split(linear(x, concat(matrices, 0)), ranks, -1);
}

/// The adapters' second matrices, scaled, as the blocks on the diagonal of one [n, all their ranks].
Tensor block_diagonal(std::span<const WeightPart> parts, DType dtype) {
  std::vector<Tensor> blocks;
  Shape ends;
  for (const WeightPart& part : parts) {
    blocks.push_back(cast(part.up(), dtype));
    ends.push_back(part.columns() + (ends.empty() ? 0 : ends.back()));
  }
  const double scale = parts.front().adapter().scale;
  const Tensor mask =
      shared_table("diagonal " + to_string(ends) + std::to_string(scale), {ends.back(), std::ssize(ends)},
                   blocks.front().device(), [&](std::int64_t row, std::int64_t block) {
                     return std::ranges::upper_bound(ends, row) - ends.begin() == block ? scale : 0;
                   });
  const Tensor all = cast(flatten(unsqueeze(concat(blocks, 0), 1) * unsqueeze(mask, 2), 1), dtype);
  return with_gradient(all, blocks, [scale](const Gradient& at) {
    std::vector<Tensor> gradients;
    for (std::int64_t row = 0, column = 0; const Tensor& block : at.inputs) {
      const Tensor own_rows = slice(at.gradient, 0, row, row + block.size(0));
      gradients.push_back(slice(own_rows, 1, column, column + block.size(1)) * scale);
      row += block.size(0);
      column += block.size(1);
    }
    return gradients;
  });
}

/// Thin products in bf16 spend their time on memory, so one product for all parts beats one for each, zeros and all.
bool share_one_product(std::span<const WeightPart> parts, DType dtype) {
  const auto is_like_the_first = [&](const WeightPart& part) {
    return part.adapted.defined() && part.adapter().dropout == 0 && part.adapter().scale == parts[0].adapter().scale &&
           part.up().size(1) == parts[0].up().size(1);
  };
  return dtype == DType::bf16 && parts.size() > 1 && std::ranges::all_of(parts, is_like_the_first) &&
         std::ssize(parts) * parts[0].up().size(1) < fp8_least_width;
}

Tensor adapters_product(const Tensor& x, std::int64_t rows, std::span<const WeightPart> parts) {
  if (share_one_product(parts, x.dtype())) {
    std::vector<Tensor> downs;
    std::ranges::transform(parts, std::back_inserter(downs), &WeightPart::down);
    const Tensor narrowed = linear(reshape(x, {rows, -1}), concat(downs, 0));
    return linear(narrowed, block_diagonal(parts, x.dtype()));
  }
  const std::vector<Tensor> narrowed = narrowed_inputs(x, parts);
  std::vector<Tensor> columns;
  for (auto next = narrowed.begin(); const WeightPart& part : parts) {
    columns.push_back(part.adapted.defined() ? linear(reshape(*next++ * part.adapter().scale, {rows, -1}), part.up())
                                             : zeros({rows, part.columns()}, {x.device(), x.dtype()}));
  }
  return columns.size() == 1 ? columns.front() : concat(columns, 1);
}

}  // namespace

Tensor with_adapter(const Tensor& base, const Tensor& left, const Tensor& right, const AdaptedWeight& settings) {
  return apply(settings, {base + matmul(left * settings.scale, right), base, left, right}, base.type());
}

Tensor as_kept(const Tensor& weight) { return is_kept_in_bf16(before_cast(weight)) ? before_cast(weight) : weight; }

Tensor product_with_weights(const Tensor& x, const Tensor& matrix, const Tensor& bias) {
  std::vector<WeightPart> parts;
  collect_parts(matrix, 1, parts);
  const bool adapted = std::ranges::any_of(parts, [](const WeightPart& part) { return part.adapted.defined(); });
  const bool kept_otherwise = std::ranges::any_of(parts, [&](const WeightPart& part) {
    return made_by<PackedWeight>(part.base) != nullptr || Fp8Matrix::behind(part.base) ||
           (is_kept_in_bf16(part.base) && x.dtype() == DType::f32);
  });
  if (x.size() == 0 || (!adapted && !kept_otherwise)) return {};

  const Tensor rows = reshape(x, {-1, x.size(-1)});
  if (!adapted) return base_product(rows, parts, bias);
  const Tensor thin = adapters_product(x, rows.size(0), parts);  // First, so that the large product takes the sum in.
  return thin + base_product(rows, parts, bias);
}

}  // namespace troupe::detail
