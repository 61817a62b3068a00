#include "tests/ops/cases.hpp"

#include "troupe/troupe.hpp"

namespace troupe::testing {
namespace {

// A plain function, for which the compiler makes no std::function of its own.
using Formula = Tensor (*)(const Inputs&);

#define CASE(name, ...) {#name, []([[maybe_unused]] const Inputs& x) { return __VA_ARGS__; }}
#define EDGES(name, ...) CASE(name, __VA_ARGS__), CASE(name##_not_finite, __VA_ARGS__)
#define UNARY(name) EDGES(name, name(x[0]))
#define BINARY(name) CASE(name, name(x[0], x[1]))
#define TIES(name) CASE(name##_ties, name(x[0], x[1]))
#define ALSO_EMPTY(name, ...) EDGES(name, __VA_ARGS__), CASE(name##_empty, __VA_ARGS__)
#define PICKED(name, ...) CASE(name, __VA_ARGS__.values), CASE(name##_indices, __VA_ARGS__.indices)

Cases listed(std::initializer_list<std::pair<const char*, Formula>> formulas) {
  Cases cases;
  for (const auto& [name, formula] : formulas) cases[name].formula = formula;
  return cases;
}

Tensor normalised(const Inputs& x) { return batch_norm(x[0], x[1], x[2]).output; }

Tensor packed_attention(const Tensor& x) {
  Inputs heads = split(reshape(x, {1, -1, 6, 8}), {2, 2, 2}, 2);
  for (Tensor& part : heads) part = transpose(part, 1, 2);
  return attention(heads[0], heads[1], heads[2], {.causal = true});
}

Tensor ctc_of_logits(const Inputs& x, const CtcOptions& options = {}) {
  return ctc_loss(log_softmax(cast(x[0], DType::f32), -1), x[1], x[2], x[3], options);
}

Tensor in_one_row(const nn::RecurrentResult& result) {
  Inputs parts{flatten(result.output), flatten(result.hidden)};
  if (result.cell.defined()) parts.push_back(flatten(result.cell));
  return concat(parts, 0);
}

template <class Layer, class Call>
Case layer_case(const Layer& layer, const Call& call) {
  return {[=](const Inputs& x) { return call(layer, x); }, static_cast<const nn::Module&>(layer)};
}

#define LAYER(name, value, Type, ...) \
  {#name,                             \
   layer_case(nn::Type(nn::Module(), "", __VA_ARGS__), [](const nn::Type& layer, const Inputs& x) { return value; })}

}  // namespace

// clang-format off
Cases ops_cases() {
  return listed({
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
  });
}

Cases functions_cases() {
  return listed({
      UNARY(reciprocal), UNARY(exp2), UNARY(log2), UNARY(log10), UNARY(log1p), UNARY(logit), UNARY(erfc), UNARY(erfinv),
      UNARY(lgamma), UNARY(digamma), UNARY(i0), UNARY(i1), UNARY(sign), UNARY(floor), UNARY(ceil), UNARY(round),
      UNARY(trunc), UNARY(frac), UNARY(sin), UNARY(cos), UNARY(tan), UNARY(asin), UNARY(acos), UNARY(atan), UNARY(sinh),
      UNARY(cosh), UNARY(asinh), UNARY(acosh), UNARY(atanh), UNARY(deg2rad), UNARY(rad2deg), UNARY(isnan), UNARY(isinf),
      UNARY(isfinite), UNARY(logical_not), UNARY(relu6), UNARY(leaky_relu), UNARY(elu), UNARY(celu), UNARY(selu),
      UNARY(mish), UNARY(softsign), UNARY(tanhshrink), UNARY(hardsigmoid), UNARY(hardswish), UNARY(hardtanh),
      UNARY(hardshrink), UNARY(softshrink), UNARY(softplus), UNARY(log_sigmoid),
      EDGES(leaky_relu_set, leaky_relu(x[0], 0.25)), EDGES(elu_set, elu(x[0], 2)), EDGES(celu_set, celu(x[0], 2)),
      EDGES(hardtanh_set, hardtanh(x[0], -0.5, 3)), EDGES(hardshrink_set, hardshrink(x[0], 1)),
      EDGES(softshrink_set, softshrink(x[0], 1)), EDGES(softplus_set, softplus(x[0], 2, 3)),
      EDGES(threshold, threshold(x[0], 0.5, -7)), EDGES(logit_eps, logit(x[0], 0.25)), EDGES(fill, fill(x[0], 2.5)),
      EDGES(clamp, clamp(x[0], -0.5, 3)), EDGES(clamp_min, clamp_min(x[0], 0.5)),
      EDGES(clamp_max, clamp_max(x[0], 0.5)), EDGES(pow_zero, pow(x[0], 0)), EDGES(pow_cube, pow(x[0], 3)),
      EDGES(pow_negative, pow(x[0], -3)), EDGES(pow_fraction, pow(x[0], 1.5)), EDGES(pow_of_number, pow(1.5, x[0])),
      EDGES(div_of_number, 3 / x[0]),
      CASE(polygamma_1, polygamma(1, x[0])), CASE(polygamma_2, polygamma(2, x[0])),
      CASE(polygamma_5, polygamma(5, x[0])),
      CASE(multigammaln, multigammaln(x[0], 3)),
      BINARY(pow), BINARY(atan2), BINARY(logical_and), BINARY(logical_or), BINARY(logical_xor), BINARY(div_no_nan),
      CASE(clamp_tensors, clamp(x[0], x[1], x[2])),
      CASE(whole_numbers, clamp_min(floor(pow(x[0], 3) + pow(x[0], 0)), -30) * sign(x[0])),

      ALSO_EMPTY(prod, prod(x[0], {1})), ALSO_EMPTY(logsumexp, logsumexp(x[0], {1})),
      ALSO_EMPTY(cumsum, cumsum(x[0], 1)),
      ALSO_EMPTY(any, any(x[0], {1})), ALSO_EMPTY(all, all(x[0], {1})), ALSO_EMPTY(softmax, softmax(x[0], 1)),
      EDGES(amax, amax(x[0], {1})), EDGES(amin, amin(x[0], {1})), EDGES(argmin, argmin(x[0], 1)),
      EDGES(log_softmax, log_softmax(x[0], 1)),
      CASE(prod_integers, prod(x[0])),
      CASE(var, var(x[0], {0, 2}, true)),
      CASE(var_uncorrected, var(x[0], {1}, false, 0)),
      CASE(var_of_one, var(x[0], {1})),
      CASE(stddev, stddev(x[0], {1})),
      CASE(logsumexp_scattered, logsumexp(x[0], {0, 2}, true)),
      CASE(amax_of_all, amax(x[0])),
      CASE(argmin_integers, argmin(x[0], 0)),
      CASE(cumsum_integers, cumsum(x[0], 0)),
      CASE(softmax_columns, softmax(x[0], 0)),

      CASE(gather, gather(x[0], 1, x[1])), CASE(gather_empty, gather(x[0], 1, x[1])),
      CASE(gather_bools, gather(x[0] > 0, -1, x[1])),
      CASE(scatter_add, scatter_add(x[0], 1, x[1], x[2])),
      CASE(scatter_add_integers, scatter_add(x[0], 0, x[1], x[1])),
      CASE(index_select, index_select(x[0], 1, x[1])),
      CASE(flip, flip(x[0], {0, -1})), CASE(flip_empty, flip(x[0], {0, 1})),
      CASE(pad, pad(x[0], {1, 2, -1, 1}, {.value = 3})), CASE(pad_empty, pad(x[0], {1, 2})),
      CASE(pad_reflect, pad(x[0], {3, 1, -1, 2}, {PadMode::reflect})),
      CASE(pad_replicate, pad(x[0], {3, 1, -1, 2}, {PadMode::replicate})),
      CASE(pad_circular, pad(x[0], {3, 1, -1, 2}, {PadMode::circular})),
      CASE(one_hot, one_hot(x[0], 4)), CASE(tril, tril(x[0], -1)), CASE(triu, triu(x[0], 1)),
      CASE(stack, stack({x[0], x[1], x[0]}, -2)),
      CASE(unbind, squeeze(unsqueeze(unsqueeze(unbind(x[0], 1)[2], -1), 0), 2)),
      CASE(repeat, repeat(x[0], {2, 1, 3})), CASE(repeat_empty, repeat(x[0], {0, 2})),
      PICKED(max, max(x[0], 1)), PICKED(min, min(x[0], 0, true)),
      PICKED(sort, sort(x[0])), PICKED(sort_descending, sort(x[0], 1, true)), CASE(sort_empty, sort(x[0]).values),
      CASE(argsort, argsort(x[0], 0)),
      CASE(topk, topk(x[0], 3, 0).values), CASE(topk_indices, topk(x[0], 3, -1, false).indices),
  });
}

Cases layers_cases() {
  Cases cases = listed({
      CASE(cross_entropy_weighted, cross_entropy(x[0], x[1], {.weight = x[2], .ignore_index = 2})),
      CASE(cross_entropy_smoothed, cross_entropy(x[0], x[1], {.ignore_index = 2, .label_smoothing = 0.25})),
      CASE(cross_entropy_both, cross_entropy(x[0], x[1], {x[2], 2, 0.25})),
      BINARY(mse_loss), BINARY(l1_loss), BINARY(binary_cross_entropy), BINARY(kl_div),
      CASE(huber_loss, huber_loss(x[0], x[1], 1.5)), CASE(huber_loss_not_finite, huber_loss(x[0], x[1])),
      CASE(binary_cross_entropy_certain, binary_cross_entropy(x[0], x[1])),
      CASE(binary_cross_entropy_with_logits, binary_cross_entropy_with_logits(x[0], x[1], x[2])),
      CASE(kl_div_log_target, kl_div(x[0], x[1], true)),
      CASE(ctc_loss, ctc_of_logits(x)),
      CASE(ctc_loss_impossible, ctc_of_logits(x, {.blank = 3})),
      CASE(ctc_loss_zero_infinity, ctc_of_logits(x, {.blank = 3, .zero_infinity = true})),

      CASE(group_norm, group_norm(x[0], 2, x[1], x[2])), CASE(instance_norm, instance_norm(x[0])),
      CASE(avg_pool, avg_pool(x[0], 2)), CASE(avg_pool_empty, avg_pool(x[0], 2)),
      CASE(avg_pool_padded, avg_pool(x[0], 3, {.stride = 2, .padding = 1})),
      CASE(avg_pool_uncounted, avg_pool(x[0], {1, 3, 2}, {{1, 2, 1}, {0, 1, 1}, false})),
      CASE(adaptive_avg_pool, adaptive_avg_pool(x[0], {3, 4})),
      CASE(adaptive_max_pool, adaptive_max_pool(x[0], {3, 2})),
      CASE(upsample, upsample(x[0], 2)),
      CASE(interpolate, interpolate(x[0], {7, 3})),
      CASE(interpolate_linear, interpolate(x[0], {7, 3}, {Interpolation::linear})),
      CASE(interpolate_aligned, interpolate(x[0], {3, 1, 5}, {Interpolation::linear, true})),

      CASE(rfft_1, rfft(x[0])), CASE(rfft_12, rfft(x[0])), CASE(rfft_13, rfft(x[0], 13)), CASE(rfft_521, rfft(x[0])),
      CASE(rfft_525, rfft(x[0])), CASE(irfft_1, irfft(x[0], 1)), CASE(irfft_12, irfft(x[0])),
      CASE(irfft_13, irfft(x[0], 13)), CASE(irfft_521, irfft(x[0], 521)), CASE(irfft_524, irfft(x[0])),
      CASE(stft, stft(x[0], 8, {.window = hann_window(5, x[0].device())})),
      CASE(stft_plain, stft(x[0], 7, {.hop_length = 3, .center = false})),
      CASE(mel_filters, mel_filters(33, 5, 8000, {.f_min = 100, .f_max = 3800})),
      CASE(mel_filters_slaney, mel_filters(33, 5, 8000, {100, 3800, true, true})),

      CASE(conv1d, conv1d(x[0], x[1], x[2], {.stride = 2, .padding = 3, .dilation = 2})),
      CASE(conv3d, conv3d(x[0], x[1], {}, {.stride = {1, 2, 1}, .padding = {0, 1, 1}})),
      CASE(conv_same, conv2d(x[0], x[1], {}, {.padding = Padding::same(), .dilation = {1, 2}})),
      CASE(conv_grouped, conv2d(x[0], x[1], {}, {.padding = Padding::valid(), .groups = 2})),
      CASE(conv_depthwise, conv2d(x[0], x[1], {}, {.padding = 1, .groups = 8})),
      CASE(conv_separable, separable_convolution(x[0], x[1], x[2], x[3], {.stride = 2, .padding = 1})),
      CASE(conv_empty, conv2d(x[0], x[1], x[2])),
      CASE(conv_transposed, conv2d(x[0], x[1], x[2], {.stride = 2, .padding = 1, .groups = 2, .transposed = true,
                                                      .output_padding = {1, 0}})),
      CASE(conv_transposed_dilated, conv1d(x[0], x[1], {}, {.dilation = 3, .transposed = true, .output_padding = 2})),
  });
  cases.insert({
      LAYER(Conv1d, layer(x[0]), Conv1d, 4, 6, 3, {.stride = 2, .groups = 2, .transposed = true}),
      LAYER(Conv3d, layer(x[0]), Conv3d, 2, 3, {1, 3, 2}, {.bias = false}),
      LAYER(GroupNorm, layer(x[0]), GroupNorm, 2, 6),
      LAYER(InstanceNorm, layer(x[0]), InstanceNorm, 2),
      LAYER(Lstm, in_one_row(layer(x[0])), Lstm, 3, 2, {.bias = false}),
      LAYER(Lstm_deep, in_one_row(layer(x[0], {.hidden = x[2], .cell = x[3], .lengths = x[1]})),
            Lstm, 3, 2, {.layers = 2, .batch_first = true, .bidirectional = true}),
      LAYER(Gru, in_one_row(layer(x[0], {.lengths = x[1]})), Gru, 3, 2, {.layers = 2, .bidirectional = true}),
      LAYER(TransformerEncoder, layer(x[0], {.lengths = x[1]}),
            TransformerEncoder, 8, 2, {.layers = 2, .feed_forward = 4, .dropout = 0, .batch_first = true}),
      LAYER(TransformerDecoder, layer(x[0], x[1], {.causal = true}, x[2]),
            TransformerDecoder, 8, 2, {.layers = 1, .feed_forward = 4, .dropout = 0, .activation = gelu,
                                       .norm_first = true, .final_norm = true}),
  });
  // These round dozens of times: PyTorch's own gradients in bf16 are off by 0.058 and 0.044.
  cases.at("TransformerEncoder").bf16_tolerance = cases.at("TransformerDecoder").bf16_tolerance = 0x1p-3;
  return cases;
}
// clang-format on

}  // namespace troupe::testing
