#include <cstring>

#include "backends/cpu/onednn.hpp"

namespace troupe::cpu {
namespace {

using Place = Primitives::Place;

/// With the strides that mean nothing, those of dimensions of size 1, set as oneDNN expects them.
dnnl::memory::desc describe_matrix(View view) {
  const auto [row_major, leading] = *MatrixLayout::of(view);
  const int last = view.rank() - 1;
  view.strides[last - 1] = row_major ? leading : 1;
  view.strides[last] = row_major ? 1 : leading;
  if (last == 2 && view.shape[0] == 1) view.strides[0] = leading * view.shape[row_major ? 1 : 2];
  return describe_view(view);
}

}  // namespace

Kernel matmul(const Matmul& op, const Operands& operands, Context& context) {
  Primitives primitives(context);
  const Place a{Place::In::inputs, 0, describe_matrix(operands.inputs[0])};
  const Place b{Place::In::inputs, 1, describe_matrix(operands.inputs[1])};
  const Place result{Place::In::outputs, 0, describe_matrix(operands.outputs[0])};
  std::vector<std::pair<int, Place>> arguments{{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_DST, result}};

  dnnl::memory::desc bias;
  if (op.bias) {
    bias = describe_view(View::dense({operands.inputs[2].dtype, {1, operands.inputs[2].size()}}));
    arguments.emplace_back(DNNL_ARG_BIAS, Place{Place::In::inputs, 2, bias});
  }
  dnnl::primitive_attr attributes = planned_scratch();
  if (op.addend) {
    dnnl::post_ops add_to_result;
    add_to_result.append_sum();
    attributes.set_post_ops(add_to_result);
  }
  const dnnl::matmul::primitive_desc descriptor(engine(), a.layout, b.layout, bias, result.layout, attributes, true);
  expect_supported(descriptor, op, operands.inputs[0].dtype);
  primitives.append(descriptor, std::move(arguments));

  Kernel kernel = std::move(primitives).finish();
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

}  // namespace troupe::cpu
