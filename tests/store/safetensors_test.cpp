#include "troupe/store/safetensors.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <random>

#include "tests/core/fixtures.hpp"
#include "troupe/store/detail/floats.hpp"
#include "troupe/store/weights.hpp"

namespace troupe::test {
namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

std::span<const std::byte> bytes_of(const std::string& text) { return std::as_bytes(std::span(text)); }

std::string file_with(const std::string& header, const std::string& data) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

NamedTensors tensors() {
  return {{"w", HostTensor(std::vector{1.0F, -2.0F}, {1, 2})},
          {"a\"é", HostTensor(std::vector<std::uint8_t>{7, 8, 9}, {3})},
          {"n", HostTensor(3)},
          {"h", HostTensor({DType::bf16, {1}}, bytes_of("\x80\x3F"))},
          {"e", HostTensor(TensorType{DType::f32, {0, 2}})},
          {"m", HostTensor({DType::boolean, {1}}, bytes_of("\x01"))}};
}

/// What Python's safetensors 0.8 makes of the same tensors with `safetensors.torch.save(tensors, {"format": "pt"})`.
std::string reference() {
  return file_with(R"({"__metadata__":{"format":"pt"},"e":{"dtype":"F32","shape":[0,2],"data_offsets":[0,0]},)"
                   R"("w":{"dtype":"F32","shape":[1,2],"data_offsets":[0,8]},)"
                   R"("n":{"dtype":"I32","shape":[],"data_offsets":[8,12]},)"
                   R"("h":{"dtype":"BF16","shape":[1],"data_offsets":[12,14]},)"
                   R"("a\"é":{"dtype":"U8","shape":[3],"data_offsets":[14,17]},)"
                   R"("m":{"dtype":"BOOL","shape":[1],"data_offsets":[17,18]}}   )",
                   "\x00\x00\x80\x3F\x00\x00\x00\xC0\x03\x00\x00\x00\x80\x3F\x07\x08\x09\x01"s);
}

std::string fault(const std::string& file) {
  return refusal([&] { safetensors::decode(bytes_of(file), "origin"); });
}

TEST(Safetensors, WritesAndReadsTheBytesOfTheReferenceLibrary) {
  EXPECT_TRUE(std::ranges::equal(safetensors::encode(tensors()), bytes_of(reference())));
  EXPECT_EQ(safetensors::decode(bytes_of(reference()), "origin"), tensors());
  EXPECT_EQ(safetensors::decode(safetensors::encode({}), "origin"), NamedTensors());
}

TEST(Safetensors, ALayoutIsThatOfTheReferenceLibraryAndIsReadFromTheHeaderAlone) {
  std::map<std::string, TensorType> types;
  for (const auto& [name, tensor] : tensors()) types[name] = tensor.type();
  const detail::FileLayout layout = detail::lay_out_file(types);
  const std::string file = reference();
  EXPECT_EQ(layout.bytes, std::ssize(file));
  ASSERT_EQ(layout.header, file.substr(0, detail::header_bytes(bytes_of(file).first(8), "origin")));
  for (const auto& places : {layout.tensors, detail::read_file_layout(bytes_of(layout.header), "origin")}) {
    NamedTensors found;
    for (const detail::TensorPlace& place : places) {
      found[place.name] =
          HostTensor(detail::type_of(place, "origin"), bytes_of(file).subspan(place.offset, place.bytes));
    }
    EXPECT_EQ(found, tensors());
  }
  EXPECT_THAT(refusal([] { detail::header_bytes(bytes_of("<html>No"), "origin"); }), HasSubstr("the limit is"));
}

TEST(Safetensors, F16IsLoadedAsF32) {
  const std::string file = file_with(R"({"h":{"dtype":"F16","shape":[2],"data_offsets":[0,4]}})", "\0\x3C\0\xC1"s);
  EXPECT_EQ(safetensors::decode(bytes_of(file), "origin").at("h"), HostTensor(std::vector{1.0F, -2.5F}, {2}));
}

TEST(Safetensors, AValueIsFiniteInItsOwnDtypeIfItIsSoAsAFloat) {
  for (const char* const dtype : {"F16", "BF16"}) {
    for (int bits = 0; bits < 65536; bits += 7) {
      const auto value = static_cast<std::uint16_t>(bits);
      const auto bytes = std::as_bytes(std::span(&value, 1));
      const HostTensor wide = detail::widen({"", dtype, {}, bytes});
      ASSERT_EQ(detail::is_all_finite(dtype, bytes), std::isfinite(wide.values<float>()[0])) << dtype << bits;
      ASSERT_EQ(detail::is_all_finite("F32", wide.bytes()), std::isfinite(wide.values<float>()[0]));
    }
  }
}

TEST(Safetensors, SavingReplacesAFileAndLeavesNoOther) {
  const ScratchFolder folder;
  const auto file = folder.write("model.safetensors", "old");
  safetensors::save(tensors(), file);
  EXPECT_EQ(safetensors::load(file), tensors());
  const auto blocked = folder.write("blocked/kept", "").parent_path();
  EXPECT_THAT([&] { safetensors::save(tensors(), blocked); },
              testing::ThrowsMessage<Error>(HasSubstr("blocked: cannot be written")));
  EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(folder.path())), 2);
  EXPECT_THAT(refusal([&] { safetensors::load(folder.path() / "gone"); }), HasSubstr("gone: cannot be read"));
  EXPECT_THAT(refusal([&] { safetensors::load(folder.write("empty", "")); }), HasSubstr("empty: is cut off"));
}

TEST(Safetensors, AFileCutOffAnywhereIsRefused) {
  for (std::size_t size = 0; size < reference().size(); ++size) {
    EXPECT_THAT(fault(reference().substr(0, size)), StartsWith("origin: is cut off")) << size;
  }
  EXPECT_EQ(fault(reference() + "xy"), "origin: has 2 bytes after its last tensor");
}

TEST(Safetensors, AnInconsistentTensorIsRefusedByName) {
  for (const std::string description :
       {R"({"dtype":"F32","shape":[2],"data_offsets":[0,4]})", R"({"dtype":"F32","shape":[1],"data_offsets":[4,8]})",
        R"({"dtype":"F32","shape":[1],"data_offsets":[4,0]})", R"({"dtype":"F32","shape":[-1],"data_offsets":[0,4]})",
        R"({"dtype":"F32","shape":[1.5],"data_offsets":[0,4]})", R"({"dtype":"F32","shape":[1],"data_offsets":[0]})",
        R"({"dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0]})",
        R"({"dtype":"F32","shape":[18446744073709551615],"data_offsets":[0,4]})",
        R"({"dtype":"I16","shape":[2],"data_offsets":[0,4]})", R"({"shape":[1],"data_offsets":[0,4]})", "[]", "3"}) {
    EXPECT_THAT(fault(file_with(R"({"t":)" + description + "}", "1234")), StartsWith("origin: tensor \"t\""))
        << description;
  }
  const std::string one = R"({"dtype":"F32","shape":[1],"data_offsets":[0,4]})";
  EXPECT_THAT(fault(file_with(R"({"a":)" + one + R"(,"b":)" + one + "}", "1234")), HasSubstr("begins at byte 0"));
}

TEST(Safetensors, HugeClaimsAreRefusedBeforeAnythingIsAllocated) {
  EXPECT_THAT(fault(std::string(8, '\xFF') + "{}"), HasSubstr("the limit is"));
  EXPECT_THAT(fault(file_with(R"({"t":{"dtype":"U8","shape":[9000000000000],"data_offsets":[0,9000000000000]}})", "")),
              AllOf(HasSubstr("cut off"), HasSubstr("9000000000000")));
  EXPECT_THAT(fault(file_with(R"({"t":)" + std::string(50'000, '[') + std::string(50'000, ']') + "}", "")),
              HasSubstr("nests deeper than the limit of 64"));
  EXPECT_EQ(fault("<html>Not found</html>"), "origin: is not a safetensors file");
}

TEST(Safetensors, RandomDamageIsReadOrRefusedAndNothingElse) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (int round = 0; round < 2000; ++round) {
    std::string file = reference();
    file[random() % file.size()] = file[random() % file.size()];
    EXPECT_THAT(fault(file), testing::AnyOf("(accepted)", StartsWith("origin: ")));
  }
}

TEST(Safetensors, WhateverIsWrittenIsReadBack) {
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  const std::string letters[] = {"a", ".", "0", "\"", "\\", "[", "{", "\n", "é", "😀", "\0"s};
  for (int round = 0; round < 300; ++round) {
    NamedTensors written;
    for (auto count = random() % 6; count > 0; --count) {
      std::string name;
      for (auto length = random() % 100; length > 0; --length) name += letters[random() % std::size(letters)];
      Shape shape(random() % 4);
      for (std::int64_t& size : shape) size = random() % 4;
      written[name] = HostTensor(TensorType{static_cast<DType>(random() % 5), shape});
      for (std::byte& byte : written[name].bytes()) byte = static_cast<std::byte>(random());
    }
    ASSERT_EQ(safetensors::decode(safetensors::encode(written), "origin"), written) << round;
  }
}

TEST(Safetensors, CountersAreStoredAsI64Scalars) {
  const ScratchFolder folder;
  const auto file = folder.path() / "a";
  safetensors::save({{"a", HostTensor(1.0F)}}, file, {{"seen", 258}});
  std::ifstream in(file);
  EXPECT_EQ(std::string(std::istreambuf_iterator(in), {}),
            file_with(R"({"__metadata__":{"format":"pt"},"seen":{"dtype":"I64","shape":[],"data_offsets":[0,8]},)"
                      R"("a":{"dtype":"F32","shape":[],"data_offsets":[8,12]}}    )",
                      "\2\1\0\0\0\0\0\0\0\0\x80\x3F"s));
  EXPECT_THAT(refusal([&] { safetensors::save({{"a", HostTensor(1.0F)}}, file, {{"a", 1}}); }), HasSubstr("both"));
}

TEST(Weights, FloatsOfEachWidthAreReadAndOtherTensorsAreHarmlessUntilRead) {
  const ScratchFolder folder;
  folder.write("model.safetensors", file_with(R"({"new":{"dtype":"F4","shape":[2],"data_offsets":[0,1]},)"
                                              R"("f":{"dtype":"F32","shape":[1,1],"data_offsets":[1,5]},)"
                                              R"("h":{"dtype":"F16","shape":[2],"data_offsets":[5,9]},)"
                                              R"("b":{"dtype":"BF16","shape":[],"data_offsets":[9,11]},)"
                                              R"("n":{"dtype":"I64","shape":[],"data_offsets":[11,19]}})",
                                              "?\0\0\x80\x3F\0\x3C\0\xC1\x20\xC0........"s));
  const safetensors::Weights weights(folder.path());
  EXPECT_EQ(weights.tensors().size(), 5);
  EXPECT_EQ(weights.tensors().at("n").dtype, "I64");
  EXPECT_THAT(weights.tensors().at("f").shape, ElementsAre(1, 1));
  EXPECT_EQ(weights.read("f"), HostTensor(std::vector{1.0F}, {1, 1}));
  EXPECT_EQ(weights.read("h"), HostTensor(std::vector{1.0F, -2.5F}, {2}));
  EXPECT_EQ(weights.read("b"), HostTensor(-2.5F));
  EXPECT_THAT(refusal([&] { weights.read("n"); }), HasSubstr(R"(model.safetensors: tensor "n": its dtype is "I64")"));
  EXPECT_THAT(refusal([&] { weights.read("x"); }), HasSubstr(R"(model.safetensors: has no tensor "x")"));
}

TEST(Weights, WhatHasBeenReadDoesNotStayResident) {
  const ScratchFolder folder;
  const auto file = folder.path() / "resident.safetensors";
  const HostTensor four_mebibytes(TensorType{DType::f32, {1 << 20}});
  safetensors::save({{"a", four_mebibytes}, {"b", four_mebibytes}}, file);
  const safetensors::Weights weights(file);
  EXPECT_TRUE(weights.read("a") == four_mebibytes);
  EXPECT_EQ(weights.bytes("b").size(), 4U << 20);

  std::ifstream mappings("/proc/self/smaps");
  std::string word;
  while (mappings >> word && !word.ends_with("resident.safetensors")) continue;
  while (mappings >> word && word != "Rss:") continue;
  int kibibytes = 0;
  ASSERT_TRUE(mappings >> kibibytes);
  EXPECT_LT(kibibytes, 4096);
}

TEST(Weights, EveryF16HasTheValueThatIeee754Defines) {
  std::string all;
  for (int bits = 0; bits < 65536; ++bits) all += {static_cast<char>(bits), static_cast<char>(bits >> 8)};
  const ScratchFolder folder;
  const auto file =
      folder.write("a", file_with(R"({"h":{"dtype":"F16","shape":[65536],"data_offsets":[0,131072]}})", all));
  const HostTensor read = safetensors::Weights(file).read("h");
  for (int bits = 0; const float value : read.values<float>()) {
    const int exponent = (bits >> 10) & 31;
    const int fraction = bits & 1023;
    ASSERT_EQ(std::signbit(value), bits++ >= 32768);
    if (exponent == 31) {
      ASSERT_TRUE(fraction == 0 ? std::isinf(value) : std::isnan(value)) << bits;
    } else {
      ASSERT_EQ(std::abs(value), std::ldexp(fraction + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25)) << bits;
    }
  }
}

TEST(Weights, ShardsAreFoundThroughTheirIndexAndOnlyBesideIt) {
  const ScratchFolder folder;
  safetensors::save({{"a", HostTensor(1.0F)}}, folder.path() / "1.safetensors");
  safetensors::save({{"b", HostTensor(2.0F)}}, folder.path() / "2.safetensors");
  const auto with_b_in = [&](const std::string& shard) {
    folder.write("model.safetensors.index.json", R"({"weight_map":{"a":"1.safetensors","b":)" + shard + "}}");
    return safetensors::Weights(folder.path());
  };
  EXPECT_EQ(with_b_in(R"("2.safetensors")").read("a"), HostTensor(1.0F));
  EXPECT_EQ(with_b_in(R"("2.safetensors")").read("b"), HostTensor(2.0F));
  EXPECT_EQ(safetensors::Weights(folder.path() / "model.safetensors.index.json").tensors().size(), 2);
  EXPECT_THAT(refusal([&] { with_b_in(R"("1.safetensors")"); }), HasSubstr(R"(1.safetensors: has no tensor "b")"));
  EXPECT_THAT(refusal([&] { with_b_in(R"("3.safetensors")"); }), HasSubstr("3.safetensors: cannot be read"));
  EXPECT_THAT(refusal([&] { with_b_in("\n}"); }), HasSubstr("index.json:2: this is not JSON"));
  for (const std::string shard : {R"("../2.safetensors")", R"("/2.safetensors")", R"("..")", R"("")", "2"}) {
    EXPECT_THAT(refusal([&] { with_b_in(shard); }), HasSubstr("expected a file beside the index")) << shard;
  }
}

TEST(Weights, OpeningReadsOnlyTheHeader) {
  const ScratchFolder folder;
  const auto file =
      folder.write("a", file_with(R"({"one":{"dtype":"F32","shape":[],"data_offsets":[0,4]},"huge":)"
                                  R"({"dtype":"U8","shape":[1000000000000],"data_offsets":[4,1000000000004]}})",
                                  "\0\0\x80\x3F"s));
  std::error_code error;
  std::filesystem::resize_file(file, std::filesystem::file_size(file) + 1'000'000'000'000, error);
  if (error) GTEST_SKIP() << "the folder for temporary files takes no huge sparse file";
  EXPECT_EQ(safetensors::Weights(file).read("one"), HostTensor(1.0F));
}

TEST(Weights, WhatIsThereInsteadOfThemIsNamed) {
  const ScratchFolder folder;
  const auto beside = [&](const std::string& file, const std::string& content) {
    return refusal([&] { safetensors::Weights(folder.write(file, content).parent_path()); });
  };
  EXPECT_THAT(beside("a/model.safetensors", "version https://git-lfs\n"), HasSubstr("is a Git LFS pointer"));
  EXPECT_THAT(beside("b/pytorch_model.bin", ""), HasSubstr("only as pytorch_model.bin"));
  EXPECT_THAT(beside("c/model.safetensors", "PK\3\4 and so on"), HasSubstr("torch.save"));
  EXPECT_THAT(beside("d/config.json", "{}"), HasSubstr("d: holds neither model.safetensors nor"));
}

}  // namespace
}  // namespace troupe::test
