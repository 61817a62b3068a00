#include "troupe/data/idx.hpp"

#include <zlib.h>

#include "tests/core/fixtures.hpp"
#include "tests/data/image_fixture.hpp"
#include "troupe/core/detail/file.hpp"
#include "troupe/data/detail/images/keys.hpp"
#include "troupe/data/hold_out.hpp"

namespace troupe::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

/// Its bytes count up from `first`.
std::string idx_file(const Shape& shape, int first = 0) {
  std::string bytes = {0, 0, 8, static_cast<char>(shape.size())};
  for (const std::int64_t size : shape) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(size >> shift);
  }
  for (std::int64_t i = 0; i < element_count(shape); ++i) bytes += static_cast<char>(first + i);
  return bytes;
}

class Idx : public testing::Test {
 protected:
  Idx() {
    for (const auto& [name, bytes] : files) folder.write(name, bytes);
  }

  std::string gzipped(const std::string& bytes) const {
    const fs::path scratch = folder.path() / "scratch.gz";
    gzFile file = gzopen(scratch.c_str(), "wb");
    gzwrite(file, bytes.data(), bytes.size());
    gzclose(file);
    return detail::read_file(scratch, 1 << 20);
  }

  std::string fault_with(const std::string& name, const std::string& bytes) const {
    folder.write(name, bytes);
    std::string fault = refusal([&] { data::idx(folder.path()); });
    folder.write(name, files.at(name));
    return fault;
  }

  ScratchFolder folder;
  std::map<std::string, std::string> files = {{"train-images-idx3-ubyte", idx_file({8, 5, 7})},
                                              {"train-labels-idx1-ubyte", idx_file({8})},
                                              {"t10k-images-idx3-ubyte", idx_file({2, 5, 7}, 1)},
                                              {"t10k-labels-idx1-ubyte", idx_file({2}, 8)}};
};

TEST_F(Idx, PixelsAreTheirBytesOver255) {
  const data::Splits splits = data::idx(folder.path());
  EXPECT_EQ(splits.train->size(), 8);
  EXPECT_EQ(splits.valid->size(), 2);
  EXPECT_EQ(splits.classes, 10);
  for (int index = 0; index < 8; ++index) {
    std::vector<float> pixels(35);
    for (int i = 0; i < 35; ++i) pixels[i] = static_cast<float>(((35 * index) + i) % 256) / 255;
    EXPECT_EQ(splits.train->sample(index).input, HostTensor(pixels, {1, 5, 7}));
    EXPECT_EQ(splits.train->sample(index).target, HostTensor(index));
  }
  EXPECT_THROW(splits.train->sample(8), Error);
}

TEST_F(Idx, GzipAndTheOtherSpellingOfTheNamesChangeNothing) {
  const ScratchFolder other;
  for (const auto& [name, bytes] : files) {
    other.write(std::string(name).replace(name.find("-idx"), 1, ".") + ".gz", gzipped(bytes));
  }
  const data::Splits plain = data::idx(folder.path());
  const data::Splits packed = data::idx(other.path());
  EXPECT_EQ(packed.train->sample(7).input, plain.train->sample(7).input);
  EXPECT_EQ(packed.train->fingerprint(), plain.train->fingerprint());
}

TEST_F(Idx, TheFingerprintCoversEveryByteAndTheShape) {
  const std::uint64_t before = data::idx(folder.path()).train->fingerprint();
  for (const std::string name : {"train-images-idx3-ubyte", "train-labels-idx1-ubyte"}) {
    folder.write(name, files[name].substr(0, files[name].size() - 1) + 'x');
    EXPECT_NE(data::idx(folder.path()).train->fingerprint(), before);
    folder.write(name, files[name]);
  }
  folder.write("train-images-idx3-ubyte", idx_file({8, 7, 5}));
  folder.write("t10k-images-idx3-ubyte", idx_file({2, 7, 5}, 1));
  EXPECT_NE(data::idx(folder.path()).train->fingerprint(), before);
}

TEST_F(Idx, AFileCutOffAnywhereIsRefusedByName) {
  const std::string name = "t10k-images-idx3-ubyte";
  for (const std::string& whole : {files[name], gzipped(files[name])}) {
    for (std::size_t size = 0; size < whole.size(); ++size) {
      EXPECT_THAT(fault_with(name, whole.substr(0, size)), HasSubstr(name + ": is cut off")) << size;
    }
  }
}

TEST_F(Idx, FilesThatAreDamagedOrDoNotFitAreRefusedByName) {
  const std::string images = "t10k-images-idx3-ubyte";
  std::string damaged = gzipped(files[images]);
  damaged[damaged.size() - 6] ^= 1;
  EXPECT_THAT(fault_with(images, damaged), HasSubstr(images + ": is damaged"));
  EXPECT_THAT(fault_with(images, files[images] + 'x'), HasSubstr(images + ": goes on after"));
  EXPECT_THAT(fault_with(images, "<!DOCTYPE html><html>"), HasSubstr(images + ": is not an IDX file"));
  EXPECT_THAT(fault_with(images, idx_file({70})), HasSubstr(images + ": has rank 1, expected 3"));
  EXPECT_THAT(fault_with(images, idx_file({0, 5, 7})), HasSubstr(images + ": is empty"));
  EXPECT_THAT(fault_with(images, idx_file({2, 7, 5})), HasSubstr(images + ": has images of 7 x 5"));
  EXPECT_THAT(fault_with(images, idx_file({3, 5, 7})), HasSubstr("has 2 labels, but " + images + " has 3 images"));
  EXPECT_THAT(fault_with(images, std::string(files[images]).replace(4, 8, "\x7F\x7F\x7F\x7F\0\0\x7F\x7F", 8)),
              HasSubstr(images + ": is cut off"));
}

TEST_F(Idx, ASavedPreparationReadsImageFilesAndIdxFilesAsTheTrainingDataWasRead) {
  const data::Splits splits = data::idx(folder.path());
  const auto saved = detail::idx_preparation(splits.preparation->to_json(), "x.json");
  EXPECT_THAT(saved->signature().classes, testing::ElementsAre("0", "1", "2", "3", "4", "5", "6", "7", "8", "9"));
  const fs::path file = folder.write("new/3/a.png", Picture(7, 5, [](int x, int y, int) { return (7 * y) + x; }).png());
  EXPECT_EQ(saved->unlabelled(file).samples->sample(0).input, splits.train->sample(0).input);
  EXPECT_EQ(saved->labelled(folder.path() / "new")->sample(0).target, HostTensor(3));
  EXPECT_EQ(saved->labelled(folder.path())->fingerprint(), splits.valid->fingerprint());
  const data::Questions questions = saved->unlabelled(folder.path() / "train-images-idx3-ubyte");
  EXPECT_EQ(questions.names.at(7), "7");
  EXPECT_EQ(questions.samples->sample(7).input, splits.train->sample(7).input);
  folder.write("t10k-labels-idx1-ubyte", idx_file({2}, 9));
  EXPECT_THAT(refusal([&] { saved->labelled(folder.path()); }), HasSubstr("has the label 10"));
}

TEST_F(Idx, ATrainingImageThatIsAlsoEvaluatedOnIsLeftOutExceptByTheFirstEdition) {
  folder.write("t10k-images-idx3-ubyte", idx_file({2, 5, 7}));
  const data::Splits splits = data::idx(folder.path());
  EXPECT_EQ(splits.train->size(), 6);
  EXPECT_EQ(splits.train->sample(0).target, HostTensor(2));
  const data::Splits old = by_first_edition([&] { return data::idx(folder.path()); });
  EXPECT_EQ(old.train->size(), 8);
  EXPECT_THAT(old.preparation->to_json(), HasSubstr(R"("format":1)"));
}

TEST_F(Idx, HoldingOutLeavesEachClassAnImage) {
  folder.write("train-labels-idx1-ubyte", idx_file({8}).replace(8, 8, std::string{0, 0, 1, 1, 2, 2, 3, 3}));
  const auto train = data::hold_out(data::idx(folder.path()), 0.9).train;
  ASSERT_EQ(train->size(), 4);
  for (int label = 0; label < 4; ++label) EXPECT_EQ(train->sample(label).target, HostTensor(label));
}

TEST_F(Idx, WhatIsMissingIsNamed) {
  EXPECT_THAT(refusal([&] { data::idx(folder.path() / "gone"); }), HasSubstr("gone: No such file"));
  fs::remove(folder.path() / "t10k-labels-idx1-ubyte");
  EXPECT_THAT(refusal([&] { data::idx(folder.path()); }), HasSubstr("holds no t10k-labels-idx1-ubyte"));
}

}  // namespace
}  // namespace troupe::test
