// Quantized tensors. tests/reference/quantization.py makes PyTorch's values.

#include <cmath>

#include "tests/core/fixtures.hpp"
#include "tests/library/fixtures.hpp"
#include "tests/ops/int8_products.hpp"
#include "tests/system/harness/process.hpp"

namespace troupe::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsNan;
using Bytes = std::vector<std::uint8_t>;
using Floats = std::vector<float>;

constexpr CodeType all_types[] = {CodeType::int8, CodeType::int4, CodeType::int2, CodeType::e4m3, CodeType::e5m2};

class Quantization : public OnDevice {
 protected:
  Quantization() { manual_seed(1); }

  static const HostTensor& expected(CodeType type, const std::string& name) {
    return reference("quantization").at(std::string(name_of(type)) + "." + name);
  }

  static Tensor noise(const Shape& shape) { return detach(randn(shape, {.device = device()})); }
  static Tensor floats(const Floats& values, const Shape& shape) { return {values, shape, device()}; }

  static ::testing::AssertionResult same(const QuantizedTensor& actual, const Tensor& wanted) {
    return close_to(dequantize(actual).read(), wanted.read(), 0);
  }

 private:
  PlannedWith options_{{.poison = true}};
};

TEST_P(Quantization, DynamicScalesAndValuesArePyTorchsToTheBit) {
  const std::map<std::string, Scaling> scalings{{"tensor", Scaling::per_tensor()},
                                                {"rows", Scaling::per_channel(0)},
                                                {"columns", Scaling::per_channel(-1)},
                                                {"blocks", Scaling::per_block({4})}};
  const Tensor plain(reference("quantization").at("x"), device());
  const Tensor strided = transpose(detach(transpose(plain, 0, 1)), 0, 1);
  for (const CodeType type : all_types) {
    for (const auto& [name, scaling] : scalings) {
      SCOPED_TRACE(std::string(name_of(type)) + " " + name);
      const QuantizedTensor q = quantize(plain, type, scaling);
      EXPECT_EQ(q.scales().read(), expected(type, name + ".scales"));
      EXPECT_TRUE(close_to(dequantize(q).read(), expected(type, name + ".y"), 0));
      EXPECT_EQ(quantize(strided, type, scaling).read(), q.read());
    }
  }
  const Tensor codes = quantize(plain, CodeType::int8, Scaling::per_channel(0)).codes();
  EXPECT_EQ(codes.read(), cast(Tensor(expected(CodeType::int8, "codes")), DType::u8).read());
}

TEST_P(Quantization, GivenScalesRoundClipAndPassGradientsAsInPyTorch) {
  for (const CodeType type : all_types) {
    SCOPED_TRACE(name_of(type));
    const Tensor x(expected(type, "edges.x"), device());
    const Tensor y = fake_quantize(x, type, floats({0.25}, {}));
    EXPECT_TRUE(close_to(gradients(sum(y), {x})[0].read(), expected(type, "edges.d"), 0));
    EXPECT_TRUE(close_to(y.read(), expected(type, "edges.y"), 0));
  }
  const Tensor x = cast(noise({3, 5}), DType::bf16);
  const Tensor y = fake_quantize(x, CodeType::int4, Scaling::per_channel(1));
  EXPECT_EQ(gradients(sum(y * 3), {x})[0].to_vector(), Floats(15, 3));
  EXPECT_EQ(y.read(), dequantize(quantize(cast(x, DType::f32), CodeType::int4, {.channel = 1}), DType::bf16).read());
}

TEST_P(Quantization, EdgeValuesAreKeptOrShown) {
  const Tensor wild = floats({INFINITY, -INFINITY, NAN}, {3});
  const Tensor one = floats({1}, {1});
  for (const CodeType type : {CodeType::e4m3, CodeType::e5m2}) {
    const QuantizedTensor each(type, {256}, cast(arange(256, {device()}), DType::u8), one);
    EXPECT_TRUE(close_to(dequantize(each).read(), expected(type, "values"), 0));
    EXPECT_TRUE(close_to(fake_quantize(wild, type, one).read(), expected(type, "not_finite"), 0));
  }
  EXPECT_THAT(fake_quantize(wild, CodeType::int8, one).to_vector(), ElementsAre(127, -127, 0));
  for (const CodeType type : all_types) {
    const Tensor y = fake_quantize(floats({0, 0, 1, INFINITY, NAN, 1}, {3, 2}), type, Scaling::per_channel(0));
    EXPECT_THAT(y.to_vector(), ElementsAre(0, 0, IsNan(), IsNan(), IsNan(), IsNan()));
    EXPECT_FLOAT_EQ(fake_quantize(floats({-3}, {}), type).item(), -3);
    EXPECT_FLOAT_EQ(dequantize(max(reshape(quantize(floats({-3}, {}), type), {1}), 0).values).item(), -3);
    for (const Scaling& scaling : {Scaling(), Scaling::per_channel(0), Scaling::per_block({2})}) {
      const QuantizedTensor empty = reshape(quantize(floats({}, {0, 4}), type, scaling), {2, 0});
      EXPECT_EQ(dequantize(QuantizedTensor(flip(empty, {0}).read(), device())).read().type().shape, (Shape{2, 0}));
    }
  }
}

TEST_P(Quantization, SmallCodesArePackedFromTheLowestBits) {
  const Tensor x = floats({1, -1, 0, 1, -1}, {5});
  EXPECT_EQ(quantize(x * 7, CodeType::int4).codes().to_vector<std::uint8_t>(), (Bytes{0x97, 0x70, 0x09}));
  EXPECT_EQ(quantize(x, CodeType::int2).codes().to_vector<std::uint8_t>(), (Bytes{0b01'00'11'01, 0b11}));
  // Other programs also use the lowest code.
  const HostQuantized host{CodeType::int4, {2}, HostTensor(Bytes{0x78}, {1}), HostTensor(Floats{0.5}, {1})};
  EXPECT_THAT(dequantize(flip(QuantizedTensor(host).to(device()), {0})).to_vector(), ElementsAre(3.5, -4));
  EXPECT_EQ(QuantizedTensor(host, device()).to(Device::cpu()).read(), host);
}

TEST_P(Quantization, OpsThatMoveElementsRoundNothing) {
  for (const CodeType type : {CodeType::int8, CodeType::int2, CodeType::e5m2}) {
    for (const Scaling& scaling : {Scaling(), Scaling::per_channel(1), Scaling::per_block({2, 1, 3})}) {
      const QuantizedTensor q(quantize(noise({2, 5, 6}), type, scaling).read(), device());
      const Tensor x = detach(dequantize(q));
      for (const Shape& shape : {Shape{-1}, {10, 6}, {2, 30}, {3, 20}, {4, 1, 15}, {2, 5, 2, 3}}) {
        EXPECT_TRUE(same(reshape(q, shape), reshape(x, shape)));
      }
      EXPECT_TRUE(same(permute(q, {2, 0, 1}), permute(x, {2, 0, 1})));
      EXPECT_TRUE(same(transpose(q, 1, -1), transpose(x, 1, -1)));
      EXPECT_TRUE(same(flip(q, {1, 2}), flip(x, {1, 2})));
      for (const int dim : {0, 1, -1}) {
        EXPECT_TRUE(same(max(q, dim).values, max(x, dim).values));
        EXPECT_TRUE(same(min(q, dim, true).values, min(x, dim, true).values));
        EXPECT_TRUE(same(sort(q, dim, true).values, sort(x, dim, true).values));
        EXPECT_EQ(max(q, dim, true).indices.read(), max(x, dim, true).indices.read());
        EXPECT_EQ(argmin(q, dim).read(), argmin(x, dim).read());
        EXPECT_EQ(sort(q, dim).indices.read(), argsort(x, dim).read());
      }
    }
  }
}

TEST_P(Quantization, ScalesStayFewWhereAnOpKeepsToTheBlocks) {
  const QuantizedTensor rows = quantize(noise({4, 6}), CodeType::int4, Scaling::per_channel(0));
  EXPECT_EQ(reshape(rows, {2, 2, 3, 2}).scales().shape(), (Shape{2, 2, 1, 1}));
  EXPECT_EQ(reshape(rows, {24}).scales().shape(), Shape{4});
  EXPECT_EQ(sort(rows, 1).values.scales().shape(), (Shape{4, 1}));
  EXPECT_EQ(sort(rows, 0).values.scales().shape(), (Shape{4, 6}));
  EXPECT_EQ(reshape(quantize(noise({4, 6}), CodeType::int8), {3, 8}).scales().shape(), (Shape{1, 1}));
}

TEST_P(Quantization, Int8ProductsAreExactAtTheLargestCodes) {
  for (const auto& [m, k, n] : {std::array{1, 7, 1}, {5, 1000, 37}, {32, 64, 32}}) {
    // Each third row and column is the highest code throughout, and each third the lowest: 16 bits hold no two of
    // those.
    const auto codes = [](int rows, int width) {
      Bytes all;
      for (int i = 0; i < rows * width; ++i) all.push_back(std::array{127, 128, i * i % 251}[i / width % 3]);
      return all;
    };
    const Bytes a = codes(m, k);
    const Bytes b = codes(n, k);
    Floats sums(static_cast<std::size_t>(m) * n);  // All are below 2^24.
    for (int i = 0; i < m * n * k; ++i) {
      sums[i / k] += static_cast<std::int8_t>(a[(i / k / n * k) + (i % k)]) * static_cast<std::int8_t>(b[i % (n * k)]);
    }
    const QuantizedTensor left(CodeType::int8, {m, k}, Tensor(a, {m, k}, device()), floats({0.5}, {1, 1}));
    const QuantizedTensor right(CodeType::int8, {n, k}, Tensor(b, {n, k}, device()), floats({2}, {1, 1}));
    const QuantizedTensor turned(transpose(right, 0, 1).read(), device());
    EXPECT_EQ(int8_products_in(matmul(left, turned)), 1);
    EXPECT_EQ(matmul(left, turned).to_vector(), sums);
    EXPECT_EQ(matmul(left, transpose(right, 0, 1)).to_vector(), sums);
    EXPECT_TRUE(close_to(linear(dequantize(left), right).read(), HostTensor(sums, {m, n}), 0x1p-12));
  }
}

TEST_P(Quantization, ProductsAndEmbeddingsAgreeWithTheDequantizedOnes) {
  const Tensor x = noise({2, 3, 8});
  const Tensor bias = noise({6});
  const Tensor indices(std::vector{5, 0, 5, 2}, {2, 2}, device());
  const Scaling scalings[] = {{}, Scaling::per_channel(0), Scaling::per_channel(1), Scaling::per_block({2, 4})};
  for (const CodeType type : {CodeType::int8, CodeType::int4, CodeType::e4m3}) {
    for (const Scaling& scaling : scalings) {
      const QuantizedTensor w = quantize(noise({6, 8}), type, scaling);
      const Tensor y = linear(x, w, bias);
      const Tensor wanted = linear(x, dequantize(w), bias);
      EXPECT_EQ(int8_products_in(y), type == CodeType::int8 && scaling.block.empty() ? 1 : 0);
      EXPECT_TRUE(
          close_to(gradients(sum(y * bias), {x})[0].read(), gradients(sum(wanted * bias), {x})[0].read(), 1e-3));
      EXPECT_TRUE(close_to(y.read(), wanted.read(), 1e-3));
      EXPECT_EQ(embedding(indices, w).read(), embedding(indices, dequantize(w)).read());
      EXPECT_THAT(embedding(indices + 1, w).to_vector().front(), IsNan());
      const QuantizedTensor q = quantize(x, type, Scaling::per_channel(1));
      EXPECT_TRUE(close_to(matmul(q, transpose(w, 0, 1)).read(), linear(dequantize(q), dequantize(w)).read(), 1e-5));
    }
  }
}

TEST_P(Quantization, AnOutlierLeavesTheOtherInputsOfALinearLayerTheirPrecision) {
  const QuantizedTensor w = quantize(floats({0, 1, 1}, {1, 3}), CodeType::int8);
  const Tensor x = floats({500, 1, 0.5, 0, 0, 0, NAN, 1, 1, INFINITY, 1, 1}, {4, 3});
  // A step is 500 / 8191, and each of two inputs is off by at most half of one. In 8 bits both would be 0.
  EXPECT_THAT(linear(x, w).to_vector(), ElementsAre(::testing::FloatNear(1.5, 500. / 8191), 0, IsNan(), IsNan()));
  EXPECT_EQ(linear(cast(x, DType::bf16), w).read().type(), (TensorType{DType::bf16, {4, 1}}));
  EXPECT_EQ(linear(slice(x, 0, 0, 0), w).read().type().shape, (Shape{0, 1}));
}

TROUPE_ON_EVERY_DEVICE(Quantization);

// oneDNN reads its limit once, so this takes a process of its own.
TEST(Int8Products, DoNotSaturateOnCpusWithoutVnni) {
  const test::ScratchFolder folder;
  for (const std::string limit : {"SSE41", "AVX2", "AVX512_CORE"}) {
    test::Process process({"env", "ONEDNN_MAX_CPU_ISA=" + limit, test::program_folder() / "library_test",
                           "--gtest_filter=Quantization.Int8ProductsAreExact*/cpu"},
                          folder.path() / limit);
    EXPECT_EQ(process.wait(), 0) << process.output();
    EXPECT_THAT(process.output(), ::testing::HasSubstr("PASSED  ] 1 test"));
  }
}

TEST(QuantizationFaults, AreNamed) {
  const Tensor x = ones({2, 6});
  EXPECT_THAT([&] { quantize(x, CodeType::int8, Scaling::per_block({4})); }, refuses("divides evenly"));
  EXPECT_THAT([&] { quantize(x, CodeType::int8, Scaling::per_block({1, 1, 1})); }, refuses("divides evenly"));
  EXPECT_THAT([&] { quantize(x, CodeType::int8, ones({2})); }, refuses("scales of its rank"));
  EXPECT_THAT([&] { quantize(cast(x, DType::i32), CodeType::int8); }, refuses("floating-point"));
  EXPECT_THAT([&] { QuantizedTensor(CodeType::int4, {2, 6}, cast(x, DType::u8), x); }, refuses("takes codes u8[6]"));
  EXPECT_THAT([&] { QuantizedTensor(quantize(x, CodeType::int8, -x).read()); }, refuses("positive scales"));
  EXPECT_THAT([&] { reshape(quantize(x, CodeType::int4), {11}); }, refuses("fills the shape"));
}

TEST(QuantizedFiles, HoldEachTypeAndRefuseWhatDoesNotFit) {
  QuantizedState state{{{"bias", HostTensor(1.F)}}};
  for (const CodeType type : all_types) {
    state.quantized[std::string(name_of(type))] = quantize(randn({3, 3}), type, Scaling::per_channel(0)).read();
  }
  const std::vector<std::byte> bytes = safetensors::encode_quantized(state);
  EXPECT_EQ(safetensors::decode_quantized(bytes, "file"), state);
  EXPECT_THAT([&] { safetensors::decode(bytes, "file"); }, refuses("file: holds quantized tensors"));
  EXPECT_EQ(safetensors::encode_quantized({state.plain}), safetensors::encode(state.plain));

  const std::string text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  EXPECT_THAT(text, ::testing::HasSubstr(R"("fp8-e4m3":{"dtype":"F8_E4M3","shape":[3,3])"));
  const auto with = [&](const std::string& old, const std::string& fresh) {
    return [changed = std::string(text).replace(text.find(old), old.size(), fresh)] {
      safetensors::decode_quantized(std::as_bytes(std::span(changed)), "file");
    };
  };
  EXPECT_THAT(with(R"(version\":1)", R"(version\":2)"), refuses("has version 2"));
  EXPECT_THAT(with("[3,3]", "[3,4]"), refuses("takes codes"));
  EXPECT_THAT(with("int8_scale", "int8_other"), refuses("\"int8_scale\" is missing"));
  state.plain["int4_scale"] = HostTensor(1.F);
  EXPECT_THAT([&] { safetensors::encode_quantized(state); }, refuses("would name two tensors"));
}

}  // namespace
}  // namespace troupe::testing
