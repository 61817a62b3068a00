#include "troupe/ops/detail/fp8.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "troupe/graph/detail/node.hpp"
#include "troupe/ops/detail/bodies/codes.hpp"
#include "troupe/ops/detail/loss.hpp"

namespace troupe::detail {
namespace {

bool suits_fp8(const Tensor& weight) {
  return weight.dtype() == DType::bf16 && weight.rank() == 2 &&
         std::ranges::all_of(weight.shape(),
                             [](std::int64_t size) { return size >= fp8_least_width && size % fp8_multiple == 0; });
}

}  // namespace

std::vector<Tensor> choose_fp8_products(const Tensor& loss) {
  std::vector<Tensor> weights;
  std::unordered_set<const Node*> before_a_product;
  for (const auto& node : ancestors({&loss, 1}, false) | std::views::reverse) {
    const auto* const product = as<Matmul>(node->op);
    // Behind a large head's loss come the products of its gradient.
    const bool is_inner = before_a_product.contains(node.get()) && as<CrossEntropy>(node->op) == nullptr;
    if (product == nullptr && !is_inner) continue;
    for (const Tensor& input : node->inputs) before_a_product.insert(&node_of(input));
    if (product == nullptr || !is_inner || product->mixed || !suits_fp8(node->inputs[1])) continue;
    Matmul marked = *product;
    marked.fp8 = {{Fp8::e4m3, Fp8::e4m3}};
    node->op = std::make_shared<Matmul>(marked);
    weights.push_back(node->inputs[1]);
  }
  return weights;
}

Fp8Matrix Fp8Matrix::of(const Tensor& values) {
  const auto op = std::make_shared<Quantize>();
  op->plain = true;
  const Tensor largest = apply(LargestMagnitude(), {values}, {DType::f32, {}});
  const std::vector<Tensor> results = apply(op, {values, largest}, {largest.type(), {DType::u8, values.shape()}});
  return {results[1], results[0]};
}

std::optional<Fp8Matrix> Fp8Matrix::behind(const Tensor& values) {
  const Node& node = node_of(values);
  return dequantizes(node.op) ? std::optional(Fp8Matrix{node.inputs[0], node.inputs[1]}) : std::nullopt;
}

Tensor Fp8Matrix::values() const {
  return for_each("dequantize", Dequantize(), {.inner = codes.size() / Dequantize::run, .cost = Dequantize::run},
                  {codes, scale}, {DType::bf16, codes.shape()});
}

bool dequantizes(const std::shared_ptr<const Op>& op) {
  return as<Indexed>(op) != nullptr && std::any_cast<Dequantize>(&as<Indexed>(op)->body) != nullptr;
}

std::string Quantize::name() const {
  return std::string(format == Fp8::e4m3 ? "quantize_e4m3" : "quantize_e5m2") + (transposed ? "+transpose" : "");
}

}  // namespace troupe::detail
