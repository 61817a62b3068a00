#include "backends/cuda/generate.hpp"

#include <gtest/gtest.h>
#include <nvrtc.h>

namespace troupe::cuda {
namespace {

/// What NVRTC says of a kernel that it cannot compile, or nothing.
std::string objections(const std::string& source) {
  nvrtcProgram program = nullptr;
  if (nvrtcCreateProgram(&program, source.c_str(), "generated.cu", 0, nullptr, nullptr) != NVRTC_SUCCESS)
    return "no program";
  const std::array options{"-arch=sm_90", "-std=c++17", "-minimal"};
  std::string log;
  if (nvrtcCompileProgram(program, options.size(), options.data()) != NVRTC_SUCCESS) {
    std::size_t size = 0;
    nvrtcGetProgramLogSize(program, &size);
    log.resize(size);
    nvrtcGetProgramLog(program, log.data());
  }
  nvrtcDestroyProgram(&program);
  return log;
}

/// One kernel that writes each of the functions of one input, so that none is optimised away.
std::string kernel_of(const std::vector<Function>& functions, DType dtype, const Shape& shape) {
  Elementwise op;
  op.terms.push_back({Function::input, dtype});
  for (const Function function : functions) {
    op.results.push_back(static_cast<int>(op.terms.size()));
    op.terms.push_back({function, dtype});
  }
  const View view = View::dense({dtype, shape});
  return write_kernel(op, Walk({{view}, std::vector(functions.size(), view)}));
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
  const std::string source = kernel_of(of_floats, DType::f32, {3});
  EXPECT_EQ(objections(source), "");
  EXPECT_EQ(objections(kernel_of(of_integers, DType::i32, {3})), "");
  EXPECT_NE(objections(source + "nonsense"), "");
}

TEST(GeneratedKernels, CompileForEveryDtypeInPacks) {
  for (const DType dtype : {DType::boolean, DType::u8, DType::i32, DType::bf16, DType::f32}) {
    EXPECT_EQ(objections(kernel_of({Function::cast, Function::constant, Function::clamp}, dtype, {16})), "")
        << name_of(dtype);
  }
}

}  // namespace
}  // namespace troupe::cuda
