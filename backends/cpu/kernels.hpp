#pragma once

// One maker of kernels for each op. For a given number of threads, every kernel is deterministic.

#include "backends/cpu/context.hpp"
#include "troupe/graph/detail/backend.hpp"
#include "troupe/ops/detail/ops.hpp"

namespace troupe::cpu {

using namespace detail;

Kernel elementwise(const Elementwise& op, const Operands& operands, Context& context);
Kernel reduce(const Reduce& op, const Operands& operands, Context& context);
Kernel random(const Random& op, const Operands& operands, Context& context);
Kernel matmul(const Matmul& op, const Operands& operands, Context& context);
Kernel convolution(const Convolution& op, const Operands& operands, Context& context);
Kernel max_pool(const MaxPool& op, const Operands& operands, Context& context);
Kernel max_pool_gradient(const MaxPoolGradient& op, const Operands& operands, Context& context);
Kernel batch_norm(const BatchNorm& op, const Operands& operands, Context& context);
Kernel batch_norm_gradient(const BatchNormGradient& op, const Operands& operands, Context& context);
Kernel row_norm(const RowNorm& op, const Operands& operands, Context& context);
Kernel row_norm_gradient(const RowNormGradient& op, const Operands& operands, Context& context);
Kernel embedding(const Embedding& op, const Operands& operands, Context& context);
Kernel embedding_gradient(const EmbeddingGradient& op, const Operands& operands, Context& context);
Kernel attention(const Attention& op, const Operands& operands, Context& context);
Kernel attention_gradient(const AttentionGradient& op, const Operands& operands, Context& context);
Kernel cross_entropy(const CrossEntropy& op, const Operands& operands, Context& context);

}  // namespace troupe::cpu
