// Each op against PyTorch. tests/reference/ops.py has a case of each name.

#include "tests/library/fixtures.hpp"

namespace troupe::testing {
namespace {

using Inputs = std::vector<Tensor>;
using Formula = std::function<Tensor(const Inputs&)>;

#define CASE(name, value) {#name, [](const Inputs& x) { return value; }}
#define UNARY(name) CASE(name, name(x[0])), CASE(name##_not_finite, name(x[0]))
#define BINARY(name) CASE(name, name(x[0], x[1]))
#define TIES(name) CASE(name##_ties, name(x[0], x[1]))

Tensor normalised(const Inputs& x) { return batch_norm(x[0], x[1], x[2]).output; }

Tensor packed_attention(const Tensor& x) {
  Inputs heads = split(reshape(x, {1, -1, 6, 8}), {2, 2, 2}, 2);
  for (Tensor& part : heads) part = transpose(part, 1, 2);
  return attention(heads[0], heads[1], heads[2], {.causal = true});
}

const std::map<std::string, Formula>& cases() {
  // clang-format off
  static const std::map<std::string, Formula> all{
      UNARY(neg), UNARY(abs), UNARY(square), UNARY(sqrt), UNARY(rsqrt), UNARY(exp), UNARY(expm1), UNARY(log), UNARY(tanh),
      UNARY(erf), UNARY(sigmoid), UNARY(relu), UNARY(silu), UNARY(gelu), UNARY(gelu_tanh),
      BINARY(add), BINARY(sub), BINARY(mul), BINARY(div), BINARY(maximum), BINARY(minimum),
      TIES(maximum), TIES(minimum), TIES(eq), TIES(ne), TIES(lt), TIES(le), TIES(gt), TIES(ge),
      CASE(where, where(x[0] > 0, x[0], x[1])),
      CASE(numbers, (2 - x[0]) * 0.5 + 3 / (x[0] * x[0] + 1)),
      CASE(integers, abs(x[0] * x[1] - 16777217) - 16777216),
      CASE(truncation, cast(x[0], DType::i32)),

      CASE(permute, reshape(permute(x[0], {2, 0, 1}), {5, -1}) * 2),
      CASE(expand, expand(x[0], {2, 3, 4, 5})),
      CASE(slice, transpose(slice(x[0], 1, 2, 7), 0, 1)),
      CASE(split, [](const Inputs& parts) { return parts[0] * tanh(parts[1]); }(split(x[0], {16, 16, 8}, -1))),
      CASE(concat, concat({x[0] * 2, transpose(x[1], 0, 1), x[0]}, 1)),
      CASE(sum, sum(x[0])),
      CASE(sum_rows, sum(x[0], {-1}, true)),
      CASE(sum_columns, sum(x[0], {0})),
      CASE(sum_scattered, sum(x[0], {0, 2})),
      CASE(sum_integers, sum(x[0], {1})),
      CASE(mean, mean(x[0], {1})),
      CASE(argmax, argmax(x[0], -1)),
      CASE(argmax_columns, argmax(x[0], 0)),

      BINARY(matmul),
      CASE(matmul_batched, matmul(x[0], x[1])),
      CASE(matmul_transposed, matmul(transpose(x[0], 0, 1), transpose(x[1], 0, 1))),
      CASE(matmul_vectors, matmul(x[0], x[1])),
      CASE(linear, linear(x[0], x[1], x[2])),
      CASE(linear_residual, x[0] + linear(x[0], x[1], x[2])),
      CASE(conv2d, conv2d(x[0], x[1], x[2], {.padding = 1})),
      CASE(conv2d_grey, conv2d(x[0], x[1], {}, {.padding = 1})),
      CASE(conv2d_strided, conv2d(x[0], x[1], {}, {.stride = 2, .padding = 3})),
      CASE(max_pool2d, max_pool2d(x[0], 2)),
      CASE(max_pool2d_odd, max_pool2d(x[0], 2)),
      CASE(max_pool2d_overlapping, max_pool2d(x[0], 3, {.stride = 2, .padding = 1})),
      CASE(global_average_pool, global_average_pool(x[0])),
      CASE(batch_norm, normalised(x)),
      CASE(batch_norm_far_from_zero, normalised(x)),
      CASE(batch_norm_relu, relu(normalised(x))),
      CASE(batch_norm_residual, relu(normalised(x) + x[0])),
      CASE(batch_norm_pooled, max_pool2d(relu(normalised(x)), 2)),
      CASE(batch_norm_variance, batch_norm(x[0], x[1], x[2]).variance),
      CASE(batch_norm_evaluation, batch_norm(x[0], x[1], x[2], x[3], x[4])),
      BINARY(cross_entropy),
      CASE(cross_entropy_wide, cross_entropy(x[0], x[1])),
      CASE(cross_entropy_large_logits, cross_entropy(x[0], x[1])),

      BINARY(swiglu),
      BINARY(embedding),
      CASE(layer_norm, layer_norm(x[0], x[1], x[2])),
      CASE(layer_norm_odd, layer_norm(x[0], x[1], x[2])),
      CASE(layer_norm_wide, layer_norm(x[0], x[1], x[2])),
      CASE(layer_norm_wider, layer_norm(x[0], x[1], x[2])),
      CASE(rms_norm, x[0] + rms_norm(x[0], x[1])),
      CASE(rms_norm_widest, rms_norm(x[0], x[1])),
      CASE(rotary, rotary(x[0], 3, 100)),
      CASE(attention, attention(x[0], x[1], x[2])),
      CASE(attention_packed, packed_attention(x[0])),
      CASE(attention_grouped, attention(x[0], x[1], x[2], {.causal = true})),
      CASE(attention_continued, attention(x[0], x[1], x[2], {.causal = true})),
      CASE(attention_padded, attention(x[0], x[1], x[2], {.lengths = x[3]})),
  };
  // clang-format on
  return all;
}

HostTensor widened(const Tensor& x) { return cast(x, is_floating(x.dtype()) ? DType::f32 : DType::i32).read(); }

class Parity : public OnDevice {
 protected:
  static void check_all(DType precision, double tolerance) {
    for (const auto& [name, formula] : cases()) {
      SCOPED_TRACE(name);
      check(with_prefix(reference("ops"), name + "."), formula, precision, tolerance);
    }
  }

  static void check(const NamedTensors& expected, const Formula& formula, DType precision, double tolerance) {
    const auto upload = [&](const HostTensor& values) {
      const bool floating = is_floating(values.type().dtype);
      Device there = device();
      there.default_float = precision;
      return Tensor(floating ? cast(Tensor(values), precision).read() : values, there);
    };
    Inputs inputs;
    for (const auto& [index, values] : with_prefix(expected, "x")) inputs.push_back(upload(values));
    const Tensor y = formula(inputs);
    if (expected.contains("g")) {
      // Before y is read, so that the forward and the backward pass are planned together, as in a training step.
      const std::vector<Tensor> found = gradients(sum(y * upload(expected.at("g"))), inputs);
      for (const auto& [index, gradient] : with_prefix(expected, "d")) {
        EXPECT_TRUE(close_to(widened(found[std::stoi(index)]), gradient, tolerance)) << "in the gradient of x" << index;
      }
    }
    EXPECT_TRUE(close_to(widened(y), expected.at("y"), tolerance));
  }
};

TEST_P(Parity, OpsMatchPyTorchInF32) {
  const PlannedWith options({.poison = true});
  check_all(DType::f32, 1e-5);
}

TEST_P(Parity, OpsMatchPyTorchWithoutPassesOrReuseOfMemory) {
  const PlannedWith options({.passes = false, .reuse_memory = false, .poison = true});
  check_all(DType::f32, 1e-5);
}

// bf16 rounds by up to 2^-8, and a gradient passes through a few such roundings.
TEST_P(Parity, OpsMatchPyTorchInBf16) {
  if (!computes_bf16(device())) GTEST_SKIP() << "needs a CPU with AVX-512";
  const PlannedWith options({.poison = true});
  check_all(DType::bf16, 0x1p-6);
}

TROUPE_ON_EVERY_DEVICE(Parity);

TEST(ParityCases, CoverEveryReference) {
  for (const auto& [name, tensor] : reference("ops"))
    EXPECT_TRUE(cases().contains(name.substr(0, name.find('.')))) << name;
}

}  // namespace
}  // namespace troupe::testing
