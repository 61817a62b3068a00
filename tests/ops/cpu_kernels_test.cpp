// Kernels that the CPU takes only for some shapes. The inputs are small integers, so every order of sums is exact.

#include <bit>

#include "tests/core/fixtures.hpp"
#include "tests/library/fixtures.hpp"
#include "tests/system/harness/process.hpp"

namespace troupe::testing {
namespace {

Tensor digits(const Shape& shape) { return Tensor((floor(rand(shape) * 9) - 4).read()); }

TEST(CpuKernels, WinogradsConvolutionAndItsGradientsEqualTheUnfoldedOnes) {
  struct Case {
    Shape x;
    std::int64_t outputs;
    ConvolutionOptions options;
  };
  manual_seed(0);
  for (const auto& [shape, outputs, options] : std::vector<Case>{
           {{1, 1, 3, 3}, 1, {}},
           {{2, 5, 1, 1}, 3, {.padding = 1}},
           {{3, 19, 7, 4}, 35, {.padding = {0, 2}}},
           {{2, 70, 5, 6}, 17, {.padding = {4, 3}}},
           {{9, 32, 14, 15}, 64, {.padding = 1}},
           {{5, 24, 6, 9}, 83, {.padding = {1, 0}, .transposed = true}},
       }) {
    SCOPED_TRACE(to_string(shape));
    const Tensor x = digits(shape);
    const Tensor weight = digits(options.transposed ? Shape{shape[1], outputs, 3, 3} : Shape{outputs, shape[1], 3, 3});
    const Tensor slope = digits(conv2d(x, weight, {}, options).shape());
    const auto passes = [&](ConvolutionAlgorithm algorithm) {
      ConvolutionOptions forced = options;
      forced.algorithm = algorithm;
      const Tensor y = conv2d(x, weight, {}, forced);
      const auto slopes = gradients(sum(y * slope), {x, weight});
      return std::array{y.read(), slopes[0].read(), slopes[1].read()};
    };
    const auto found = passes(ConvolutionAlgorithm::winograd);
    const auto expected = passes(ConvolutionAlgorithm::gemm);
    for (std::size_t i = 0; i < found.size(); ++i) EXPECT_TRUE(close_to(found[i], expected[i], 0)) << i;
  }
}

TEST(CpuKernels, WinogradsConvolutionIsRefusedForOtherWindows) {
  const auto offered = [](const Shape& weight, const ConvolutionOptions& options) {
    const auto algorithms = convolution_support(ones({1, 32, 9, 9}), ones(weight), options).value.algorithms;
    return std::ranges::count(algorithms, ConvolutionAlgorithm::winograd) > 0;
  };
  EXPECT_TRUE(offered({32, 32, 3, 3}, {}));
  EXPECT_FALSE(offered({32, 32, 3, 5}, {}));
  EXPECT_FALSE(offered({32, 32, 1, 3}, {}));
  EXPECT_FALSE(offered({32, 32, 3, 3}, {.stride = {1, 2}}));
  EXPECT_FALSE(offered({32, 32, 3, 3}, {.dilation = 2}));
  EXPECT_FALSE(offered({32, 16, 3, 3}, {.groups = 2}));
}

TEST(CpuKernels, WinogradsConvolutionIsChosenWithAvx2ForEnoughChannels) {
  const auto is_chosen = [](std::int64_t channels) {
    return convolution_support(ones({8, channels, 16, 16}), ones({64, channels, 3, 3})).value.chosen ==
           ConvolutionAlgorithm::winograd;
  };
  EXPECT_EQ(is_chosen(32), describe(Device::cpu()).arithmetic.find(" with cpu_isa_avx2") != std::string::npos);
  EXPECT_FALSE(is_chosen(3));
}

TEST(CpuKernels, LargeProductsEqualTheirFormulaInEveryLayout) {
  const auto layouts = [](const Tensor& x) {
    const auto stored = [](const Tensor& y) { return Tensor(y.read()); };
    const auto spaced = [&](const Tensor& y) { return slice(stored(pad(y, {2, 3})), 1, 2, y.size(1) + 2); };
    const Tensor turned = transpose(x, 0, 1);
    return std::array{x, spaced(x), transpose(stored(turned), 0, 1), transpose(spaced(turned), 0, 1)};
  };
  manual_seed(0);
  for (const auto [m, k, n] : {std::array{128, 128, 128}, {131, 201, 149}, {129, 1030, 130}, {131, 465, 570}}) {
    const Tensor left = digits({m, k});
    const Tensor right = digits({k, n});
    const Tensor bias = digits({n});
    const Tensor addend = digits({m, n});
    const Tensor formula(sum(unsqueeze(left, 2) * right, {1}).read());
    for (int pair = 0; const Tensor& a : layouts(left)) {
      for (const Tensor& b : layouts(right)) {
        SCOPED_TRACE(to_string(Shape{m, k, n, pair++}));
        EXPECT_TRUE(close_to(matmul(a, b).read(), formula.read(), 0));
        EXPECT_TRUE(close_to((matmul(a, b, bias) + addend).read(), (formula + bias + addend).read(), 0));
        EXPECT_TRUE(close_to((matmul(a, b) + matmul(a, b, bias)).read(), ((2 * formula) + bias).read(), 0));
      }
    }
  }
}

// Small integers fit one bf16, so only this test would miss a part of a product on AMX.
TEST(CpuKernels, LargeProductsKeepThePrecisionOfF32) {
  manual_seed(0);
  const std::int64_t size = 384;
  const HostTensor a = randn({size, size}).read();
  const HostTensor b = (randn({size, size}) * exp(randn({size}) * 10)).read();
  const HostTensor product = matmul(Tensor(a), Tensor(b)).read();
  double squares = 0;
  for (std::int64_t i = 0; i < size; ++i) {
    const std::int64_t j = i * 7 % size;
    double exact = 0;
    double scale = 0;
    for (std::int64_t k = 0; k < size; ++k) {
      const double term = double{a.values<float>()[(i * size) + k]} * b.values<float>()[(k * size) + j];
      exact += term;
      scale += term * term;
    }
    squares += std::pow(product.values<float>()[(i * size) + j] - exact, 2) / scale;
  }
  EXPECT_LT(std::sqrt(squares / size), 5e-7);  // Any one part less would give 1e-6 or more.
}

TEST(CpuKernels, LargeProductsKeepAnyNaN) {
  const std::int64_t size = 384;
  std::vector<float> values(size * size, 1);
  values[5] = std::bit_cast<float>(0x7FFFFFFFU);
  EXPECT_EQ(sum(isnan(matmul(Tensor(values, {size, size}), Tensor(ones({size, size}).read())))).item(), size);
}

TEST(CpuKernels, ProductsWithALongDimensionEqualThoseOfTheirThirds) {
  manual_seed(0);
  const std::int64_t vocabulary = 33'009;
  const Tensor slope = digits({130, vocabulary});
  const Tensor weight = digits({vocabulary, 129});
  const Tensor x = digits({130, 129});
  const Tensor turned = transpose(slope, 0, 1);
  const auto third = [&](const Tensor& whole, int axis, int i) {
    return Tensor(slice(whole, axis, i * vocabulary / 3, (i + 1) * vocabulary / 3).read());
  };
  Tensor summed = zeros({130, 129});
  std::vector<Tensor> rows;
  for (int i = 0; i < 3; ++i) {
    summed = summed + matmul(third(slope, 1, i), third(weight, 0, i));
    rows.push_back(matmul(third(turned, 0, i), x));
  }
  const auto distance = [](const Tensor& a, const Tensor& b) { return sum(abs(a - b)).item(); };
  EXPECT_EQ(distance(matmul(slope, weight), summed), 0);
  EXPECT_EQ(distance(matmul(slope, weight) + x, summed + x), 0);
  EXPECT_EQ(distance(matmul(turned, x), concat(rows, 0)), 0);
  EXPECT_EQ(distance(matmul(turned, x) + weight, concat(rows, 0) + weight), 0);
}

// oneDNN reads its limit once, so this takes a process of its own.
TEST(CpuKernelsOfAvx2, AreTestedOnWiderCpusToo) {
  const test::ScratchFolder folder;
  test::Process process(
      {"env", "ONEDNN_MAX_CPU_ISA=AVX2", test::program_folder() / "library_test", "--gtest_filter=CpuKernels.*"},
      folder.path() / "output");
  EXPECT_EQ(process.wait(), 0) << process.output();
  EXPECT_THAT(process.output(), ::testing::HasSubstr("PASSED  ] 7 tests"));
}

}  // namespace
}  // namespace troupe::testing
