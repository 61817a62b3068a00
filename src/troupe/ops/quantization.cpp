#include "troupe/ops/quantization.hpp"

#include <algorithm>
#include <cfloat>
#include <numeric>

#include "troupe/core/detail/code_format.hpp"
#include "troupe/ops/creation.hpp"
#include "troupe/ops/custom.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/bodies/codes.hpp"
#include "troupe/ops/detail/custom.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/embedding.hpp"
#include "troupe/ops/indexing.hpp"
#include "troupe/ops/reduction.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe {
namespace detail {
namespace {

Coding coding_of(CodeType type, const Shape& shape) {
  return {element_count(shape), format_of(type).bits, format_of(type).mantissa};
}

/// The codes of f32 values that are in range.
Tensor encode(const Tensor& values, CodeType type) {
  const TensorType codes = codes_for(type, values.shape());
  return for_each("encode", Encode{coding_of(type, values.shape())}, {.inner = codes.size(), .cost = 4}, {values},
                  codes);
}

Tensor decode(const Tensor& codes, CodeType type, const Shape& shape) {
  const auto with = [&](const auto& body) {
    return for_each("decode", body, {.inner = codes.size(), .cost = 4}, {codes}, {DType::f32, shape});
  };
  const Coding coding = coding_of(type, shape);
  if (coding.mantissa > 0) return with(DecodeFloats{coding});
  if (coding.bits == 8) return with(DecodeIntegers<8>{coding.count});
  return coding.bits == 4 ? with(DecodeIntegers<4>{coding.count}) : with(DecodeIntegers<2>{coding.count});
}

/// Each dimension as two: the blocks along it, and the elements of one.
Shape in_blocks(const Shape& shape, const Shape& counts) {
  Shape both;
  for (std::size_t d = 0; d < shape.size(); ++d) {
    both.insert(both.end(), {counts[d], shape[d] / std::max<Index>(counts[d], 1)});
  }
  return both;
}

/// `function(values, scales)` of each element and its block's scale, which is not copied for that.
template <class Function>
Tensor with_scales(const Tensor& values, const Tensor& scales, const Function& function) {
  return reshape(function(reshape(values, in_blocks(values.shape(), scales.shape())),
                          reshape(scales, in_blocks(scales.shape(), scales.shape()))),
                 values.shape());
}

/// The same scales for smaller blocks, of which there are `counts`.
Tensor refined(const Tensor& scales, const Shape& counts) {
  const Tensor single = reshape(scales, in_blocks(scales.shape(), scales.shape()));
  return reshape(expand(single, in_blocks(counts, scales.shape())), counts);
}

Shape block_counts(const Tensor& x, const Scaling& scaling) {
  Shape counts(x.rank(), 1);
  expect(!scaling.channel || scaling.block.empty(), "quantize", "scales by channel or by block, not both");
  if (scaling.channel) {
    const int dim = resolve_dim("quantize", *scaling.channel, x.rank());
    counts[dim] = x.size(dim);
  }
  const auto leading = x.rank() - std::ssize(scaling.block);
  for (int d = 0; !scaling.block.empty() && d < std::max(x.rank(), 1); ++d) {
    const Index block = d < leading ? 1 : scaling.block[d - leading];
    expect(leading >= 0 && block > 0 && x.size(d) % block == 0, "quantize",
           "a tensor whose last dimensions the block " + to_string(scaling.block) + " divides evenly", {x});
    counts[d] = x.size(d) / block;
  }
  return counts;
}

Tensor dynamic_scales(const Tensor& x, CodeType type, const Scaling& scaling) {
  const Shape counts = block_counts(x, scaling);
  if (x.size() == 0) return ones(counts, {x.device(), DType::f32});
  std::vector<int> within(x.rank());
  for (int d = 0; d < x.rank(); ++d) within[d] = (2 * d) + 1;
  const Tensor largest = amax(reshape(abs(cast(x, DType::f32)), in_blocks(x.shape(), counts)), within);
  return without_gradient(where(isfinite(largest), maximum(largest / format_of(type).largest, FLT_MIN), NAN));
}

/// x over its scales. To the bit, PyTorch multiplies by the reciprocal for integers, and divides for floats.
Tensor in_steps(const Tensor& x, CodeType type, const Tensor& scales) {
  return with_scales(cast(x, DType::f32), scales, [&](const Tensor& values, const Tensor& by) {
    return format_of(type).mantissa == 0 ? round(values * reciprocal(by)) : values / by;
  });
}

/// The codes after an op that moves elements. Packed ones move as the floats that they stand for.
template <class Move>
QuantizedTensor moved(const QuantizedTensor& x, const Tensor& scales, const Move& move) {
  const bool packed = format_of(x.type()).bits < 8;
  const Tensor each = move(packed ? decode(x.codes(), x.type(), x.shape()) : x.codes());
  return {x.type(), each.shape(), packed ? encode(each, x.type()) : each, scales};
}

/// The most neighbours that share a scale, along a dimension of x reshaped that has this size and stride.
Index shared_along(const QuantizedTensor& x, Index size, Index stride) {
  // The scale is the same whatever the digit between `low` and `high` of an element's row-major number.
  Index low = 1;
  Index below = 1;
  Index most = 1;
  for (int d = x.rank() - 1; d >= 0; --d) {
    const Index high = below * (x.shape()[d] / x.scales().size(d));
    if (stride % low == 0 && high % stride == 0) most = std::max(most, std::gcd(size, high / stride));
    below *= x.shape()[d];
    if (high != below) low = below;
  }
  return most;
}

Tensor reshaped_scales(const QuantizedTensor& x, const Shape& shape) {
  Shape counts(shape.size(), 1);
  if (element_count(shape) == 0) return ones(counts, {x.device(), DType::f32});
  for (Index d = std::ssize(shape) - 1, stride = 1; d >= 0; stride *= shape[d--]) {
    counts[d] = shape[d] / shared_along(x, shape[d], stride);
  }
  Tensor scales = reshape(refined(x.scales(), x.shape()), in_blocks(shape, counts));
  for (int d = 1; d < scales.rank(); d += 2) scales = slice(scales, d, 0, 1);
  return reshape(scales, counts);
}

QuantizedTensor gathered(const QuantizedTensor& x, int dim, const Tensor& indices) {
  const Tensor scales = x.scales().size(dim) == 1 ? x.scales() : gather(refined(x.scales(), x.shape()), dim, indices);
  return moved(x, scales, [&](const Tensor& each) { return gather(each, dim, indices); });
}

QuantizedPicked picked(const QuantizedTensor& x, int dim, const Tensor& indices, bool keep_dim) {
  const Tensor kept = unsqueeze(indices, dim);
  const QuantizedTensor values = gathered(x, dim, kept);
  return keep_dim ? QuantizedPicked{values, kept} : QuantizedPicked{reshape(values, indices.shape()), indices};
}

}  // namespace
}  // namespace detail

using detail::expect;
using detail::format_of;

QuantizedTensor::QuantizedTensor(const HostQuantized& values, Device device)
    : type_(values.type), shape_(values.shape), codes_(values.codes, device), scales_(values.scales, device) {
  values.check();
}

QuantizedTensor::QuantizedTensor(CodeType type, Shape shape, Tensor codes, Tensor scales)
    : type_(type), shape_(std::move(shape)), codes_(std::move(codes)), scales_(std::move(scales)) {
  detail::expect_parts(type_, shape_, codes_.type(), scales_.type());
  expect(codes_.device() == scales_.device(), "a quantized tensor", "codes and scales on one device");
}

QuantizedTensor quantize(const Tensor& x, CodeType type, const Scaling& scaling) {
  return quantize(x, type, detail::dynamic_scales(x, type, scaling));
}

QuantizedTensor quantize(const Tensor& x, CodeType type, const Tensor& scales) {
  expect(is_floating(x.dtype()) && is_floating(scales.dtype()), "quantize", "floating-point values and scales",
         {x, scales});
  const Tensor by = cast(scales.rank() == 0 ? reshape(scales, Shape(x.rank(), 1)) : scales, DType::f32);
  detail::expect_scales(x.shape(), by.type());
  const float largest = format_of(type).largest;
  return {type, x.shape(), detail::encode(clamp(detail::in_steps(x, type, by), -largest, largest), type), by};
}

Tensor dequantize(const QuantizedTensor& x, DType dtype) {
  expect(is_floating(dtype), "dequantize", "a floating-point dtype");
  return cast(detail::with_scales(detail::decode(x.codes(), x.type(), x.shape()), x.scales(), mul), dtype);
}

Tensor fake_quantize(const Tensor& x, CodeType type, const Scaling& scaling) {
  return with_gradient(dequantize(quantize(x, type, scaling), x.dtype()), {x},
                       [](const Gradient& at) { return std::vector{at.gradient}; });
}

Tensor fake_quantize(const Tensor& x, CodeType type, const Tensor& scales) {
  const QuantizedTensor quantized = quantize(x, type, scales);
  return with_gradient(dequantize(quantized, x.dtype()), {x, quantized.scales()}, [type](const Gradient& at) {
    const Tensor steps = detail::in_steps(at.inputs[0], type, at.inputs[1]);
    return std::vector{where(abs(steps) <= format_of(type).largest, at.gradient, 0)};
  });
}

QuantizedTensor reshape(const QuantizedTensor& x, Shape shape) {
  shape = reshape(zeros(x.shape(), {x.device(), DType::u8}), shape).shape();  // Checks it, and works out a -1.
  if (shape == x.shape()) return x;
  return {x.type(), shape, reshape(x.codes(), detail::codes_for(x.type(), shape).shape),
          detail::reshaped_scales(x, shape)};
}

QuantizedTensor permute(const QuantizedTensor& x, const std::vector<int>& order) {
  return detail::moved(x, permute(x.scales(), order), [&](const Tensor& each) { return permute(each, order); });
}

QuantizedTensor transpose(const QuantizedTensor& x, int a, int b) {
  return detail::moved(x, transpose(x.scales(), a, b), [&](const Tensor& each) { return transpose(each, a, b); });
}

QuantizedTensor flip(const QuantizedTensor& x, const std::vector<int>& dims) {
  return detail::moved(x, flip(x.scales(), dims), [&](const Tensor& each) { return flip(each, dims); });
}

QuantizedPicked max(const QuantizedTensor& x, int dim, bool keep_dim) {
  return detail::picked(x, dim, argmax(x, dim), keep_dim);
}

QuantizedPicked min(const QuantizedTensor& x, int dim, bool keep_dim) {
  return detail::picked(x, dim, argmin(x, dim), keep_dim);
}

QuantizedPicked sort(const QuantizedTensor& x, int dim, bool descending) {
  const Tensor indices = argsort(x, dim, descending);
  return {detail::gathered(x, dim, indices), indices};
}

Tensor argmax(const QuantizedTensor& x, int dim) { return argmax(dequantize(x), dim); }

Tensor argmin(const QuantizedTensor& x, int dim) { return argmin(dequantize(x), dim); }

Tensor argsort(const QuantizedTensor& x, int dim, bool descending) { return argsort(dequantize(x), dim, descending); }

Tensor embedding(const Tensor& indices, const QuantizedTensor& weight) {
  expect(!is_floating(indices.dtype()) && weight.rank() == 2, "embedding",
         "integer indices and a weight[count, width], not " + to_string(weight.shape()), {indices});
  const std::int64_t count = weight.shape()[0];
  const std::int64_t width = weight.shape()[1];
  const std::int64_t bits = width * format_of(weight.type()).bits;
  if (bits % 8 != 0 || count == 0) return embedding(indices, dequantize(weight));

  const Tensor list = cast(flatten(indices), DType::i32);
  // An index that is out of range picks NaN, also where all rows have the same scales.
  const Tensor scales = weight.scales().size(0) == 1
                            ? index_select(weight.scales(), 0, where(list >= 0 && list < count, 0, fill(list, -1)))
                            : index_select(detail::refined(weight.scales(), {count, weight.scales().size(1)}), 0, list);
  const Tensor codes = index_select(reshape(weight.codes(), {count, bits / 8}), 0, list);
  const Shape rows{list.size(), width};
  Shape shape = indices.shape();
  shape.push_back(width);
  return reshape(dequantize({weight.type(), rows, reshape(codes, detail::codes_for(weight.type(), rows).shape), scales},
                            indices.device().default_float),
                 shape);
}

}  // namespace troupe
