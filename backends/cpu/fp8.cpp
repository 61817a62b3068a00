// FP8 with a GPU's rounding, so that it can be tried anywhere. The codes are widened again for a product in f32, which
// makes this slower than bf16.

#include <algorithm>
#include <bit>

#include "backends/cpu/in_f32.hpp"
#include "troupe/ops/detail/bodies/codes.hpp"

namespace troupe::cpu {
namespace {

constexpr Coding coding_of(Fp8 format) { return {0, 8, format == Fp8::e4m3 ? 3 : 2}; }

float from_bf16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

void decode(std::span<const std::uint8_t> codes, Fp8 format, float scale, float* values, const Context& context) {
  std::array<float, 256> table{};
  for (std::uint32_t code = 0; code < table.size(); ++code) table[code] = coding_of(format).value_of(code) * scale;
  context.parallel(std::ssize(codes), 1, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) values[i] = table[codes[i]];
  });
}

/// All operands but the codes are f32.
Kernel product_of_codes(const ScaledMatmul& op, const Operands& operands, Context& context) {
  const auto scales = static_cast<std::ptrdiff_t>(op.first_scale());
  Operands plain = operands;
  plain.inputs.erase(plain.inputs.begin() + scales, plain.inputs.begin() + scales + 2);
  for (View& factor : std::span(plain.inputs).first(2)) factor.dtype = DType::f32;
  const Kernel product = matmul(op.product, plain, context);
  const std::array sizes{plain.inputs[0].size(), plain.inputs[1].size()};
  const Index spacing = divide_up(std::ranges::max(sizes), 64) * 64;
  const auto run = [=, &context, formats = op.product.fp8.value()](const Addresses& at) {
    std::vector<void*> inputs(at.inputs.begin(), at.inputs.end());
    inputs.erase(inputs.begin() + scales, inputs.begin() + scales + 2);
    auto* const scratch = static_cast<float*>(at.scratch);
    for (int i = 0; i < 2; ++i) {
      const std::span codes(at.input<std::uint8_t>(i), sizes[i]);
      decode(codes, formats[i], *at.input<float>(scales + i), scratch + (i * spacing), context);
      inputs[i] = scratch + (i * spacing);
    }
    product.run({inputs, at.outputs, scratch + (2 * spacing)});
  };
  return {run, (2 * spacing * sizeof(float)) + product.scratch};
}

}  // namespace

// The bits of magnitudes are in the order of their values, with NaN on top.
Kernel largest_magnitude(const LargestMagnitude& /*op*/, const Operands& operands, Context& /*context*/) {
  return {[size = operands.inputs[0].size()](const Addresses& at) {
    std::uint16_t largest = 0;
    for (const std::uint16_t bits : std::span(at.input<std::uint16_t>(0), size))
      largest = std::max<std::uint16_t>(largest, bits & 0x7fff);
    *at.output<float>(0) = from_bf16(largest);
  }};
}

Kernel quantize(const Quantize& op, const Operands& operands, Context& context) {
  const Index rows = operands.inputs[0].shape[0];
  const Index columns = operands.inputs[0].shape[1];
  return {[=, &context](const Addresses& at) {
    const float scale = *at.output<float>(0) = fp8_scale(*at.input<float>(1), op.format);
    context.parallel(rows, 8 * columns, [&](Index begin, Index end) {
      for (Index i = begin * columns; i < end * columns; ++i) {
        const std::uint8_t code = coding_of(op.format).code_of(from_bf16(at.input<std::uint16_t>(0)[i]) / scale);
        if (op.plain) at.output<std::uint8_t>(1)[i] = code;
        if (op.transposed) at.output<std::uint8_t>(op.plain ? 2 : 1)[(i % columns * rows) + (i / columns)] = code;
      }
    });
  }};
}

Kernel scaled_matmul(const ScaledMatmul& op, const Operands& operands, Context& context) {
  return in_f32(operands, context, [&](const Operands& wide) { return product_of_codes(op, wide, context); });
}

}  // namespace troupe::cpu
