#include "backends/cpu/in_f32.hpp"

#include "backends/cpu/onednn.hpp"

namespace troupe::cpu {

bool lacks_bf16_for(const Operands& operands) {
  return operands.inputs[0].dtype == DType::bf16 && !uses(dnnl_cpu_isa_avx512_core);
}

Kernel in_f32(const Operands& operands, Context& context, const std::function<Kernel(const Operands&)>& make) {
  struct Copy {
    Kernel kernel;
    std::size_t operand;  ///< The inputs are counted first.
    std::size_t at;       ///< In the scratch memory.
  };
  std::vector<Copy> copies;
  Operands wide = operands;
  const std::size_t inputs = wide.inputs.size();
  std::size_t used = 0;
  for (std::size_t i = 0; i < inputs + wide.outputs.size(); ++i) {
    View& view = i < inputs ? wide.inputs[i] : wide.outputs[i - inputs];
    if (view.dtype != DType::bf16) continue;
    const std::vector<int> order = view.memory_order();
    const View narrow = view.permuted(order);
    const View copy = View::dense({DType::f32, narrow.shape});
    const Operands sides = i < inputs ? Operands{{narrow}, {copy}} : Operands{{copy}, {narrow}};
    const auto op = Elementwise::copy(sides.inputs[0].dtype);
    copies.push_back({elementwise(*as<Elementwise>(op), sides, context), i, used});
    used += divide_up(static_cast<std::int64_t>(copy.type().bytes()), 256) * 256;
    view = copy.permuted(inverse(order));
  }

  Kernel kernel = make(wide);
  std::size_t most = kernel.scratch;
  for (const Copy& copy : copies) most = std::max(most, copy.kernel.scratch);
  kernel.scratch = used + most;
  kernel.run = [=, run = kernel.run](const Addresses& at) {
    std::vector<void*> given(at.inputs.begin(), at.inputs.end());
    given.insert(given.end(), at.outputs.begin(), at.outputs.end());
    std::vector<void*> all = given;
    auto* const scratch = static_cast<std::byte*>(at.scratch);
    for (const auto& [copy, i, place] : copies) {
      all[i] = scratch + place;
      if (i < inputs) copy.run({{&given[i], 1}, {&all[i], 1}, scratch + used});
    }
    run({std::span(all).first(inputs), std::span(all).subspan(inputs), scratch + used});
    for (const auto& [copy, i, place] : copies) {
      if (i >= inputs) copy.run({{&all[i], 1}, {&given[i], 1}, scratch + used});
    }
  };
  return kernel;
}

}  // namespace troupe::cpu
