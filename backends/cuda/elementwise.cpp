#include "backends/cuda/generate.hpp"
#include "backends/cuda/jit.hpp"
#include "backends/cuda/kernels.hpp"

namespace troupe::cuda {
namespace {

/// The fast power takes no negative base, the fast circular functions hold only near zero, and rounding would magnify
/// the error of a fast quotient.
bool needs_exact_form(const Term& term) {
  using enum Function;
  return std::ranges::count(std::array{power, sin, cos, tan, floor, ceil, round, trunc, frac}, term.function) > 0;
}

}  // namespace

Kernel elementwise(const Elementwise& op, const Operands& operands, Context& context) {
  const Walk walk(operands);
  // Where every result is rounded to bf16 anyway, the fast functions' errors vanish in that.
  const bool approximate =
      std::ranges::all_of(operands.outputs, [](const View& view) { return view.dtype == DType::bf16; }) &&
      std::ranges::none_of(op.terms, needs_exact_form);
  const void* const kernel = compile_kernel(write_kernel(op, walk), approximate, context);
  return {[&context, kernel, words = walk.words(),
           blocks = divide_up(walk.packs(), Walk::threads)](const Addresses& at) mutable {
    const auto word_of = [](void* address) { return reinterpret_cast<std::uint64_t>(address); };
    std::ranges::transform(at.outputs, std::ranges::transform(at.inputs, words.begin(), word_of).out, word_of);
    void* argument = words.data();
    context.launch_early(kernel, blocks, Walk::threads, &argument);
  }};
}

}  // namespace troupe::cuda
