#include "backends/cuda/generate.hpp"

#include <fmt/format.h>

#include <bit>

namespace troupe::cuda {
namespace {

constexpr std::string_view prelude = R"(
#define select(condition, a, b) ((condition) ? (a) : (b))
typedef unsigned long long u64;
__device__ inline void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents; griddepcontrol.wait;" ::: "memory");
#endif
}
struct bf16 {
  unsigned short bits;
  __device__ operator float() const { return __uint_as_float(unsigned(bits) << 16); }
};
__device__ inline unsigned narrow(float low, float high) {
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}
__device__ inline unsigned xor_shift(unsigned a, int by) { return a ^ (a >> by); }
__device__ inline float upper_half(float a, int carry) { return __uint_as_float((__float_as_uint(a) + carry) & ~0xffff); }
template <class T, int N> struct alignas(sizeof(T) * N > 16 ? 16 : sizeof(T) * N) Pack { T at[N]; };
template <class T, class Wide, int N> __device__ void store(T* to, const Wide (&from)[N]) {
  Pack<T, N> pack;
  for (int j = 0; j < N; ++j) pack.at[j] = from[j];
  *(Pack<T, N>*)to = pack;
}
template <int N> __device__ void store(bf16* to, const float (&from)[N]) {
  Pack<unsigned, (N + 1) / 2> pairs;
  for (int j = 0; j < N; j += 2) pairs.at[j / 2] = narrow(from[j], from[N > 1 ? j + 1 : j]);
  if (N == 1) to->bits = pairs.at[0]; else *(decltype(pairs)*)to = pairs;
}
)";

std::string_view stored_type(DType dtype) {
  constexpr std::string_view types[] = {"unsigned char", "unsigned char", "int", "bf16", "float"};
  return types[static_cast<int>(dtype)];
}

std::string_view computed_type(DType dtype) { return is_floating(dtype) ? "float" : "int"; }

std::string_view cast_formula(DType to) {
  constexpr std::string_view formulas[] = {"a != 0", "int(a) & 255", "a", "__uint_as_float(narrow(0, a) & 0xffff0000)",
                                           "a"};
  return formulas[static_cast<int>(to)];
}

std::string write_addresses(const Walk& walk) {
  const int last = walk.rank() - 1;
  std::string code = fmt::format("  {} rest = u64(blockIdx.x) * {} + threadIdx.x;\n  if (rest >= in.packs) return;\n",
                                 walk.packs() < INT32_MAX ? "unsigned" : "u64", Walk::threads);
  for (int d = last; d > 0; --d) {
    code += fmt::format("  const decltype(rest) n{0} = in.sizes[{0}], i{0} = rest % n{0}; rest /= n{0};\n", d);
  }
  code += "  const auto i0 = rest;\n";
  for (int k = 0; const View& view : walk.views) {
    code += fmt::format("  auto* p{0} = ({1}*)in.operands[{0}]", k, stored_type(view.dtype));
    for (int d = 0; d < last; ++d) code += fmt::format(" + i{0} * in.strides[{1}][{0}]", d, k);
    const std::int64_t stride = view.strides.back();
    const std::string step = stride <= 1 ? std::to_string(stride) : fmt::format("in.strides[{}][{}]", k, last);
    code += fmt::format(";\n  const u64 step{0} = {1}; p{0} += i{2} * step{0} * {3};\n", k++, step, last, walk.width);
  }
  return code;
}

std::string write_term(const Elementwise& op, std::size_t index) {
  const Term& term = op.terms[index];
  const auto type = computed_type(term.dtype);
  if (term.function == Function::input)
    return fmt::format("    const {} t{} = x{}.at[j];\n", type, index, term.arguments[0]);
  if (term.function == Function::constant) {
    if (!is_floating(term.dtype))
      return fmt::format("    const int t{} = {};\n", index, static_cast<std::int32_t>(term.constant));
    return fmt::format("    const float t{} = __uint_as_float({}U);\n", index,
                       std::bit_cast<std::uint32_t>(static_cast<float>(term.constant)));
  }
  std::string code = fmt::format("    {} t{}; {{ ", type, index);
  for (int i = 0; i < arity(term.function); ++i)
    code += fmt::format("const auto {} = t{}; ", "abc"[i], term.arguments[i]);
  return code + fmt::format("t{} = {}; }}\n", index,
                            term.function == Function::cast ? cast_formula(term.dtype) : formula(term.function));
}

}  // namespace

std::string write_kernel(const Elementwise& op, const Walk& walk) {
  const std::size_t inputs = walk.views.size() - op.results.size();
  const std::string each = fmt::format("for (int j = 0; j < {}; ++j)", walk.width);
  std::string code = fmt::format(R"({0}
struct Arguments {{ void* operands[{1}]; u64 packs; u64 sizes[{2}]; u64 strides[{1}][{2}]; }};
extern "C" __global__ void __launch_bounds__({3}) elementwise(const Arguments in) {{
{4}  await_earlier_kernels();
)",
                                 prelude, walk.views.size(), walk.rank(), Walk::threads, write_addresses(walk));

  for (std::size_t k = 0; k < inputs; ++k) {
    code += fmt::format("  Pack<{}, {}> x{};\n", stored_type(walk.views[k].dtype), walk.width, k);
    code += walk.packed(walk.views[k]) ? fmt::format("  x{0} = *(decltype(x{0})*)p{0};\n", k)
                                       : fmt::format("  {1} x{0}.at[j] = p{0}[j * step{0}];\n", k, each);
  }
  for (std::size_t k = inputs; k < walk.views.size(); ++k) {
    code += fmt::format("  {} y{}[{}];\n", computed_type(walk.views[k].dtype), k, walk.width);
  }
  code += fmt::format("#pragma unroll\n  {} {{\n", each);
  for (std::size_t t = 0; t < op.terms.size(); ++t) code += write_term(op, t);
  for (std::size_t k = inputs; k < walk.views.size(); ++k)
    code += fmt::format("    y{}[j] = t{};\n", k, op.results[k - inputs]);
  code += "  }\n";
  for (std::size_t k = inputs; k < walk.views.size(); ++k) {
    code += walk.packed(walk.views[k])
                ? fmt::format("  store(p{0}, y{0});\n", k)
                : fmt::format("  {1} {{ const {2} one[] = {{y{0}[j]}}; store(p{0} + j * step{0}, one); }}\n", k, each,
                              computed_type(walk.views[k].dtype));
  }
  return code + "}\n";
}

}  // namespace troupe::cuda
