#include "backends/cuda/generate.hpp"

#include <fmt/format.h>

#include <bit>

namespace troupe::cuda {
namespace {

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
  // Dividing by a number that is not known takes a third of a simple kernel's time. That is worth a kernel of its own
  // only for a large shape.
  const bool known = walk.packs() >= 1 << 19;
  const auto number = [&](std::int64_t value, const std::string& argument) {
    return known ? std::to_string(value) + "ULL" : argument;
  };
  const int last = walk.rank() - 1;
  std::string code = fmt::format("  {} rest = u64(blockIdx.x) * {} + threadIdx.x;\n  if (rest >= in.packs) return;\n",
                                 walk.packs() < INT32_MAX ? "unsigned" : "u64", Walk::threads);
  for (int d = last; d > 0; --d) {
    code += fmt::format("  const decltype(rest) n{0} = {1}, i{0} = rest % n{0}; rest /= n{0};\n", d,
                        number(walk.shape()[d] / (d == last ? walk.width : 1), fmt::format("in.sizes[{}]", d)));
  }
  code += "  const auto i0 = rest;\n";
  for (int k = 0; const View& view : walk.views) {
    const auto stride = [&](int d) { return number(view.strides[d], fmt::format("in.strides[{}][{}]", k, d)); };
    code += fmt::format("  auto* p{0} = ({1}*)in.operands[{0}]", k, stored_type(view.dtype));
    for (int d = 0; d < last; ++d) code += fmt::format(" + i{} * {}", d, stride(d));
    const std::string step = view.strides.back() <= 1 ? std::to_string(view.strides.back()) : stride(last);
    code += fmt::format(";\n  const u64 step{0} = {1}; p{0} += i{2} * step{0} * {3};\n", k++, step, last, walk.width);
  }
  return code;
}

std::string write_term(const Elementwise& op, std::size_t index) {
  const Term& term = op.terms[index];
  const auto type = computed_type(term.dtype);
  if (term.function == Function::input)
    return fmt::format("    const {} t{} = x{}[j];\n", type, index, term.arguments[0]);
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

std::string for_each_neighbour(const Walk& walk) { return fmt::format("for (int j = 0; j < {}; ++j)", walk.width); }

/// From the pointer pK to the pack xK.
std::string write_load(const Walk& walk, std::size_t k) {
  return fmt::format(
      fmt::runtime(walk.packed(walk.views[k]) ? "  const auto x{0} = *(Pack<{1}, {2}>*)p{0};\n"
                                              : "  const auto x{0} = gather<{1}, {2}>(p{0}, step{0});\n"),
      k, stored_type(walk.views[k].dtype), walk.width);
}

/// From the packs xK to the arrays yK.
std::string write_terms(const Elementwise& op, const Walk& walk) {
  const std::size_t inputs = walk.views.size() - op.results.size();
  std::string code;
  for (std::size_t k = inputs; k < walk.views.size(); ++k)
    code += fmt::format("  {} y{}[{}];\n", computed_type(walk.views[k].dtype), k, walk.width);
  code += fmt::format("#pragma unroll\n  {} {{\n", for_each_neighbour(walk));
  for (std::size_t t = 0; t < op.terms.size(); ++t) code += write_term(op, t);
  for (std::size_t k = inputs; k < walk.views.size(); ++k)
    code += fmt::format("    y{}[j] = t{};\n", k, op.results[k - inputs]);
  return code + "  }\n";
}

/// From the array yK to the pointer pK.
std::string write_store(const Walk& walk, std::size_t k) {
  if (walk.packed(walk.views[k])) return fmt::format("  store(p{0}, y{0});\n", k);
  return fmt::format("  {1} {{ const {2} one[] = {{y{0}[j]}}; store(p{0} + j * step{0}, one); }}\n", k,
                     for_each_neighbour(walk), computed_type(walk.views[k].dtype));
}

/// The pointer pK, at a row and a column of a matrix.
std::string write_pointer(const Walk& walk, std::size_t k) {
  const View& view = walk.views[k];
  return fmt::format(
      "  constexpr u64 step{0} = {1}; auto* p{0} = ({2}*)in.operands[{0}] + row * {3} + column * step{0};\n", k,
      view.strides[1], stored_type(view.dtype), view.strides[0]);
}

/// A struct with the packs of some inputs, and a function that loads it.
std::string write_fetch(const Walk& walk, std::span<const std::size_t> inputs, std::string_view type,
                        std::string_view name) {
  std::string fields;
  std::string loads;
  for (const std::size_t k : inputs) {
    fields += fmt::format(" Pack<{}, 8> x{};", stored_type(walk.views[k].dtype), k);
    loads += write_pointer(walk, k) + write_load(walk, k) + fmt::format("  all.x{0} = x{0};\n", k);
  }
  return fmt::format(R"(struct {0} {{{1} }};
static __device__ {0} {2}(const ChainOperands& in, u64 row, int column) {{
  {0} all;
{3}  return all;
}}
)",
                     type, fields, name, loads);
}

std::string_view measure_of(const TileChain& chain) {
  return std::ranges::count(chain.measured, true) == 0 ? "NoMeasure" : chain.sums_columns ? "ColumnSums" : "Largest";
}

/// The struct that chain.cuh describes.
std::string write_chain(const TileChain& chain, std::size_t parts) {
  const Walk& walk = chain.walk;
  const std::size_t inputs = walk.views.size() - chain.op.results.size();
  std::vector<std::size_t> fixed;
  std::vector<std::size_t> fetched;
  std::string compute;
  for (std::size_t k = 0; k < inputs; ++k) {
    const bool is_fixed = walk.views[k].strides[0] == 0;
    if (k >= parts) (is_fixed ? fixed : fetched).push_back(k);
    compute += k < parts ? fmt::format("  const auto& x{0} = parts[{0}];\n", k)
                         : fmt::format("  const auto& x{0} = {1}.x{0};\n", k, is_fixed ? "fixed" : "fetched");
  }
  compute += write_terms(chain.op, walk);
  for (std::size_t k = inputs; k < walk.views.size(); ++k) {
    compute += write_pointer(walk, k);
    compute += walk.packed(walk.views[k]) ? fmt::format("  stream_out(p{0}, y{0});\n", k) : write_store(walk, k);
    if (chain.measured[k - inputs]) compute += fmt::format("  measure.take(y{}, counts);\n", k);
  }
  return fmt::format(R"(struct Chain {{
{}{}static __device__ void compute(const ChainOperands& in, u64 row, int column, const Pack<bf16, 8>* parts,
                               const Fixed& fixed, const Fetched& fetched, bool counts, {}& measure) {{
{}}}
}};)",
                     write_fetch(walk, fixed, "Fixed", "fetch_fixed"), write_fetch(walk, fetched, "Fetched", "fetch"),
                     measure_of(chain), compute);
}

std::string write_product(const ProductSettings& settings, std::string_view file, std::string_view definitions,
                          std::string_view operands, std::string_view finisher) {
  return fmt::format(R"(#include "backends/cuda/nvrtc/{}"
using namespace troupe::cuda::hopper;
struct Settings {{
  static constexpr Factors first = Factors({}), second = Factors({});
  static constexpr int second_slices = {}, parts = {};
}};
{}
TROUPE_PRODUCT_KERNEL finished_product(const __grid_constant__ Product product, const __grid_constant__ {} operands) {{
  multiply_and_finish<Settings>(product, {}{{product, operands}});
}}
)",
                     file, fmt::underlying(settings.first), fmt::underlying(settings.second), settings.second_slices,
                     settings.parts, definitions, operands, finisher);
}

/// The fast power takes no negative base, the fast circular functions hold only near zero, and rounding would magnify
/// the error of a fast quotient.
bool needs_exact_form(const Term& term) {
  using enum Function;
  return std::ranges::count(std::array{power, sin, cos, tan, floor, ceil, round, trunc, frac}, term.function) > 0;
}

/// Where every result is rounded to bf16 anyway, the fast functions' errors vanish in that.
bool may_approximate(const Elementwise& op, const Walk& walk) {
  const auto is_bf16 = [](const View& view) { return view.dtype == DType::bf16; };
  return std::ranges::all_of(std::span(walk.views).last(op.results.size()), is_bf16) &&
         std::ranges::none_of(op.terms, needs_exact_form);
}

}  // namespace

Source write_kernel(const Elementwise& op, const Walk& walk, bool starts_early, bool reproducible) {
  const std::size_t inputs = walk.views.size() - op.results.size();
  std::string code = fmt::format(R"(#include "backends/cuda/nvrtc/packs.cuh"
struct Arguments {{ void* operands[{0}]; u64 packs; u64 sizes[{1}]; u64 strides[{0}][{1}]; }};
extern "C" __global__ void __launch_bounds__({2}) elementwise(const Arguments in) {{
{3})",
                                 walk.views.size(), walk.rank(), Walk::threads, write_addresses(walk));
  if (starts_early) code += "  await_earlier_kernels();\n";
  for (std::size_t k = 0; k < inputs; ++k) code += write_load(walk, k);
  code += write_terms(op, walk);
  for (std::size_t k = inputs; k < walk.views.size(); ++k) code += write_store(walk, k);
  return {.text = code + "}\n", .approximate = !reproducible && may_approximate(op, walk), .contract = !reproducible};
}

Source write_chained_product(const ProductSettings& settings, const TileChain& chain) {
  return {.text = write_product(settings, "chain.cuh", write_chain(chain, settings.parts), "ChainOperands",
                                fmt::format("ChainFinisher<Settings, Chain, {}>", measure_of(chain))),
          .approximate = may_approximate(chain.op, chain.walk),
          .only_hopper = true};
}

Source write_exponentials(const ProductSettings& settings) {
  return {.text = write_product(settings, "exponentials.cuh", "", "ExponentialOperands", "ExponentialFinisher"),
          .approximate = true,
          .only_hopper = true};
}

}  // namespace troupe::cuda
