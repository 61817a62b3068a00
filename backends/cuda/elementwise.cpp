#include "backends/cuda/fp8.hpp"
#include "backends/cuda/generate.hpp"
#include "backends/cuda/jit.hpp"
#include "backends/cuda/kernels.hpp"

namespace troupe::cuda {

Kernel elementwise(const Elementwise& op, const Operands& operands, Context& context) {
  if (auto kernel = transposition_of_codes(op, operands, context)) return *std::move(kernel);
  const Walk walk(operands);
  const bool reproducible = context.deterministic() || operands.reproducible;
  const void* const kernel = compile_kernel(write_kernel(op, walk, context.starts_early(), reproducible), context);
  return {[&context, kernel, words = walk.words(),
           blocks = divide_up(walk.packs(), Walk::threads)](const Addresses& at) mutable {
    const auto word_of = [](void* address) { return reinterpret_cast<std::uint64_t>(address); };
    std::ranges::transform(at.outputs, std::ranges::transform(at.inputs, words.begin(), word_of).out, word_of);
    void* argument = words.data();
    context.launch_early(kernel, blocks, Walk::threads, &argument);
  }};
}

}  // namespace troupe::cuda
