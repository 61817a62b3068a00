#include "backends/cuda/generate.hpp"

#include <gtest/gtest.h>

namespace troupe::cuda {
namespace {

/// What NVRTC says of a kernel that it cannot compile, or nothing.
std::string objections(const Source& source) {
  try {
    source.compile(90);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

/// One kernel that writes each of the functions of one input, so that none is optimised away.
Source kernel_of(const std::vector<Function>& functions, DType dtype, const Shape& shape) {
  Elementwise op;
  op.terms.push_back({Function::input, dtype});
  for (const Function function : functions) {
    op.results.push_back(static_cast<int>(op.terms.size()));
    op.terms.push_back({function, dtype});
  }
  const View view = View::dense({dtype, shape});
  return write_kernel(op, Walk({{view}, std::vector(functions.size(), view)}), true, dtype == DType::f32);
}

constexpr std::pair<Function, Domain> entries[] = {
#define TROUPE_FUNCTION(name, form, domain, ...) {Function::name, Domain::domain},
#include "troupe/ops/functions.def"
};

TEST(GeneratedKernels, CompileForEveryFunction) {
  std::vector<Function> of_floats;
  std::vector<Function> of_integers;
  for (const auto& [function, domain] : entries) {
    of_floats.push_back(function);
    if (domain == Domain::numbers) of_integers.push_back(function);
  }
  const Source source = kernel_of(of_floats, DType::f32, {3});
  EXPECT_EQ(objections(source), "");
  EXPECT_EQ(objections(kernel_of(of_integers, DType::i32, {3})), "");
  EXPECT_NE(objections({source.text + "nonsense"}), "");
}

TEST(GeneratedKernels, CompileForEveryDtypeInPacks) {
  for (const DType dtype : {DType::boolean, DType::u8, DType::i32, DType::bf16, DType::f32}) {
    EXPECT_EQ(objections(kernel_of({Function::cast, Function::constant, Function::clamp}, dtype, {16})), "")
        << name_of(dtype);
  }
}

TEST(GeneratedKernels, CompileBehindEachKindOfProduct) {
  using enum hopper::Factors;
  // swiglu(a, b) * matrix + row, of the product's two halves.
  Elementwise op;
  for (int i = 0; i < 4; ++i) op.terms.push_back({Function::input, DType::bf16, {i}});
  op.terms.insert(op.terms.end(), {{Function::swiglu, DType::f32, {0, 1}},
                                   {Function::mul, DType::f32, {4, 2}},
                                   {Function::add, DType::f32, {5, 3}}});
  op.results = {0, 1, 6};
  std::vector views(7, View::dense({DType::bf16, {300, 136}}));
  views[3].strides = {0, 2};
  TileChain chain{op, Walk(views, 8), {false, false, true}};
  EXPECT_EQ(objections(write_chained_product({bf16_n_major, bf16_k_major, 3, 2}, chain)), "");
  chain.sums_columns = true;
  EXPECT_EQ(objections(write_chained_product({e5m2_e4m3, bf16_n_major, 1, 2}, chain)), "");
  EXPECT_EQ(objections(write_exponentials({e4m3_e4m3})), "");
}

}  // namespace
}  // namespace troupe::cuda
