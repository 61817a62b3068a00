#include <array>
#include <cstring>
#include <optional>

#include "backends/cpu/in_f32.hpp"
#include "backends/cpu/mixed_product.hpp"
#include "backends/cpu/onednn.hpp"
#include "backends/cpu/small_matmul.hpp"
#include "backends/cpu/split_product.hpp"

namespace troupe::cpu {
namespace {

using Place = Primitives::Place;

/// With the strides that mean nothing, those of dimensions of size 1, set as oneDNN expects them.
View tidied(View view) {
  const auto [row_major, leading] = *MatrixLayout::of(view);
  const int last = view.rank() - 1;
  view.strides[last - 1] = row_major ? leading : 1;
  view.strides[last] = row_major ? 1 : leading;
  if (last == 2 && view.shape[0] == 1) view.strides[0] = leading * view.shape[row_major ? 1 : 2];
  return view;
}

dnnl::memory::desc describe_matrix(const View& view) { return describe_view(tidied(view)); }

/// With these, a primitive adds to what lies in its result if the op has an addend.
dnnl::primitive_attr attributes_of(const Matmul& op) {
  dnnl::primitive_attr attributes = planned_scratch();
  if (op.addend) {
    dnnl::post_ops add_to_result;
    add_to_result.append_sum();
    attributes.set_post_ops(add_to_result);
  }
  return attributes;
}

void append_product(Primitives& primitives, const Matmul& op, const Operands& operands) {
  const Place a{Place::In::inputs, 0, describe_matrix(operands.inputs[0])};
  const Place b{Place::In::inputs, 1, describe_matrix(operands.inputs[1])};
  const Place result{Place::In::outputs, 0, describe_matrix(operands.outputs[0])};
  std::vector<std::pair<int, Place>> arguments{{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_DST, result}};

  dnnl::memory::desc bias;
  if (op.bias) {
    bias = describe_view(View::dense({operands.inputs[2].dtype, {1, operands.inputs[2].size()}}));
    arguments.emplace_back(DNNL_ARG_BIAS, Place{Place::In::inputs, 2, bias});
  }
  const dnnl::matmul::primitive_desc descriptor(engine(), a.layout, b.layout, bias, result.layout, attributes_of(op),
                                                true);
  expect_supported(descriptor, op, operands.inputs[0].dtype);
  primitives.append(descriptor, std::move(arguments));
}

constexpr std::int64_t largest_copy = 1 << 22;

/// With AVX2, oneDNN's product reaches 45 to 90% of the cores' peak, by shape, and its convolution 80 to 95%. That
/// copies b, and a if it is not contiguous, which pays only if each element is used often, and must take little room.
bool is_faster_as_convolution(const Operands& operands) {
  constexpr std::int64_t narrowest = 128;
  constexpr std::int64_t largest_image = 1 << 28;  // Its kernels' offsets have 32 bits.
  const View& a = operands.inputs[0];
  const View& b = operands.inputs[1];
  return stops_at_avx2() && a.dtype == DType::f32 && a.rank() == 2 && operands.outputs[0].contiguous() &&
         std::min({a.shape[0], a.shape[1], b.shape[1]}) >= narrowest && b.size() <= largest_copy &&
         a.size() <= (a.contiguous() ? largest_image : largest_copy) && operands.outputs[0].size() <= largest_image;
}

/// The rows of a are the pixels of one line, and the columns of b are filters of width 1.
void append_as_convolution(Primitives& primitives, const Matmul& op, const Operands& operands) {
  const auto as_line = [](const View& view) {
    return describe_view(view).permute_axes({1, 0}).reshape({1, view.shape[1], view.shape[0]});
  };
  const View& b = operands.inputs[1];
  const Shape filters{b.shape[1], b.shape[0], 1};
  const Place x = primitives.in_layout({Place::In::inputs, 0, as_line(operands.inputs[0])},
                                       as_line(View::dense(operands.inputs[0].type())));
  const Place weight{Place::In::inputs, 1, describe_view(b).permute_axes({1, 0}).reshape(filters)};
  const Place y{Place::In::outputs, 0, as_line(operands.outputs[0])};
  const dnnl::memory::desc bias = op.bias ? describe_view(operands.inputs[2]) : dnnl::memory::desc();
  const dnnl::convolution_forward::primitive_desc descriptor(
      engine(), dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct, x.layout,
      {filters, dnnl::memory::data_type::f32, dnnl::memory::format_tag::any}, bias, y.layout, {1}, {0}, {0},
      attributes_of(op));
  std::vector<std::pair<int, Place>> arguments{
      {DNNL_ARG_SRC, x},
      {DNNL_ARG_WEIGHTS, primitives.in_layout(weight, descriptor.weights_desc())},
      {DNNL_ARG_DST, y}};
  if (op.bias) arguments.emplace_back(DNNL_ARG_BIAS, Place{Place::In::inputs, 2, bias});
  primitives.append(descriptor, std::move(arguments));
}

Kernel whole_product(const Matmul& op, const Operands& operands, const Context& context) {
  Primitives primitives(context);
  (is_faster_as_convolution(operands) ? append_as_convolution : append_product)(primitives, op, operands);
  return std::move(primitives).finish();
}

/// A convolution loses up to two thirds of its speed on a long sum, and the gradients of a language model's head are
/// also too large to copy. So these products are cut along their longest dimension: the rows of a, or the one that is
/// summed over. Null for any other product.
std::optional<Kernel> product_in_parts(const Matmul& op, const Operands& operands, const Context& context) {
  constexpr std::int64_t longest_part = 1024;
  const View& a = operands.inputs[0];
  const View& b = operands.inputs[1];
  if (op.bias || a.rank() != 2) return std::nullopt;
  const bool by_rows = a.shape[0] > a.shape[1];
  const std::int64_t length = a.shape[by_rows ? 0 : 1];
  const std::int64_t across = by_rows ? a.shape[1] : std::max(a.shape[0], b.shape[1]);
  const bool is_fast_whole = (by_rows || length <= 2 * longest_part) && is_faster_as_convolution(operands);
  if (is_fast_whole || across == 0 || across > std::min(length, largest_copy)) return std::nullopt;
  const std::int64_t count = divide_up(length, std::min(longest_part, largest_copy / across));

  struct Part {
    Kernel kernel;
    std::int64_t a, b, result;  ///< Where it begins in each.
  };
  std::vector<Part> parts;
  std::size_t scratch = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t begin = length * i / count;
    Operands part = operands;
    View& other = by_rows ? part.outputs[0] : part.inputs[1];
    part.inputs[0].shape[by_rows ? 0 : 1] = other.shape[0] = (length * (i + 1) / count) - begin;
    if (!is_faster_as_convolution(part)) return std::nullopt;
    Matmul adding = op;
    adding.addend |= !by_rows && i > 0;
    const std::int64_t in_other = begin * other.strides[0];
    parts.push_back({whole_product(adding, part, context), begin * a.strides[by_rows ? 0 : 1], by_rows ? 0 : in_other,
                     by_rows ? in_other : 0});
    scratch = std::max(scratch, parts.back().kernel.scratch);
  }
  const auto run = [parts = std::move(parts)](const Addresses& at) {
    for (const Part& part : parts) {
      const std::array<void*, 2> inputs{static_cast<float*>(at.inputs[0]) + part.a,
                                        static_cast<float*>(at.inputs[1]) + part.b};
      part.kernel.run({inputs, std::array<void*, 1>{at.output<float>(0) + part.result}, at.scratch});
    }
  };
  return Kernel{run, scratch};
}

/// Without VNNI, x86 adds each two products of an unsigned and a signed byte in 16 bits, which saturate unless the
/// unsigned bytes are at most 128. oneDNN's signed product goes the same way, with 128 added to each byte.
bool byte_products_saturate() { return !uses(dnnl_cpu_isa_avx2_vnni) && !uses(dnnl_cpu_isa_avx512_core_vnni); }

/// Of the rows of a, which are signed or unsigned bytes, with the signed ones of b.
Kernel byte_product(const View& a, dnnl::memory::data_type type, const View& b, const Context& context) {
  Primitives primitives(context);
  const View columns = tidied(b.permuted(std::array{1, 0}));
  const Place left{Place::In::inputs, 0, {a.shape, type, tidied(a).strides}};
  const Place right{Place::In::inputs, 1, {columns.shape, dnnl::memory::data_type::s8, columns.strides}};
  const Place result{
      Place::In::outputs, 0, {{a.shape[0], b.shape[0]}, dnnl::memory::data_type::s32, dnnl::memory::format_tag::ab}};
  primitives.append(dnnl::matmul::primitive_desc(engine(), left.layout, right.layout, result.layout, planned_scratch()),
                    {{DNNL_ARG_SRC, left}, {DNNL_ARG_WEIGHTS, right}, {DNNL_ARG_DST, result}});
  return std::move(primitives).finish();
}

/// The product with the positive part of a, less that with its negative part.
Kernel product_by_sign(const View& a, const View& b, const Context& context) {
  const std::int64_t rows = a.shape[0];
  const std::int64_t width = a.shape[1];
  const std::int64_t results = rows * b.shape[0];
  const Kernel product =
      byte_product(View::dense({DType::u8, {2 * rows, width}}), dnnl::memory::data_type::u8, b, context);
  const std::size_t sums_at = divide_up(product.scratch, 256) * 256;
  const std::size_t parts_at = sums_at + (2 * results * sizeof(std::int32_t));
  const auto run = [=, &context](const Addresses& at) {
    auto* const parts = static_cast<std::uint8_t*>(at.scratch) + parts_at;
    auto* const sums = static_cast<std::int32_t*>(at.scratch) + (sums_at / sizeof(std::int32_t));
    context.parallel(rows, width, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t row = begin; row < end; ++row) {
        for (std::int64_t i = 0; i < width; ++i) {
          const std::int8_t code = at.input<std::int8_t>(0)[(row * a.strides[0]) + (i * a.strides[1])];
          parts[(row * width) + i] = code > 0 ? code : 0;
          parts[((rows + row) * width) + i] = code < 0 ? -code : 0;
        }
      }
    });
    product.run({std::array<void*, 2>{parts, at.inputs[1]}, std::array<void*, 1>{sums}, at.scratch});
    context.parallel(results, 1, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) at.output<std::int32_t>(0)[i] = sums[i] - sums[results + i];
    });
  };
  return {run, parts_at + (2 * a.size())};
}

}  // namespace

Kernel matmul(const Matmul& op, const Operands& operands, Context& context) {
  if (op.mixed) return mixed_product(op, operands, context);
  if (lacks_bf16_for(operands))
    return in_f32(operands, context, [&](const Operands& wide) { return matmul(op, wide, context); });
  if (is_small_matmul(operands)) return small_matmul(op, operands, context);
  if (auto on_tiles = split_product(op, operands, context)) return *std::move(on_tiles);
  std::optional<Kernel> in_parts = product_in_parts(op, operands, context);
  Kernel kernel = in_parts ? *std::move(in_parts) : whole_product(op, operands, context);
  if (!op.addend) return kernel;
  kernel.run = [&context, product = std::move(kernel.run),
                bytes = operands.outputs[0].type().bytes()](const Addresses& at) {
    if (at.inputs.back() != at.outputs[0]) {
      context.parallel(static_cast<std::int64_t>(bytes), 1, [&](std::int64_t begin, std::int64_t end) {
        std::memcpy(at.output<std::byte>(0) + begin, at.input<std::byte>(at.inputs.size() - 1) + begin, end - begin);
      });
    }
    product(at);
  };
  return kernel;
}

Kernel int8_matmul(const Int8Matmul& op, const Operands& operands, Context& context) {
  const View& a = operands.inputs[0];
  const View& b = operands.inputs[1];
  if (op.non_negative) return byte_product(a, dnnl::memory::data_type::u8, b, context);
  return byte_products_saturate() ? product_by_sign(a, b, context)
                                  : byte_product(a, dnnl::memory::data_type::s8, b, context);
}

}  // namespace troupe::cpu
