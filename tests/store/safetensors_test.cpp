#include "troupe/store/safetensors.hpp"

#include <algorithm>
#include <random>

#include "tests/core/fixtures.hpp"

namespace troupe::test {
namespace {

using namespace std::string_literals;
using testing::AllOf;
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
        R"({"dtype":"F64","shape":[1],"data_offsets":[0,8]})", R"({"shape":[1],"data_offsets":[0,4]})", "[]", "3"}) {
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
              HasSubstr("dtype"));
  EXPECT_EQ(fault("version https://git-lfs"), "origin: is not a safetensors file");
}

TEST(Safetensors, RandomDamageIsReadOrRefusedAndNothingElse) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (int round = 0; round < 2000; ++round) {
    std::string file = reference();
    file[random() % file.size()] = file[random() % file.size()];
    EXPECT_THAT(fault(file), testing::AnyOf("(accepted)", StartsWith("origin: ")));
  }
}

}  // namespace
}  // namespace troupe::test
