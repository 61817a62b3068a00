#include "troupe/data/images.hpp"

#include <fmt/format.h>
#include <zlib.h>

#include <cmath>
#include <cstring>
#include <set>

#include "tests/data/image_fixture.hpp"
#include "troupe/core/detail/thread_pool.hpp"
#include "troupe/data/detail/images/keys.hpp"
#include "troupe/data/detail/images/picture.hpp"

namespace troupe::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

TEST_F(Images, AreFoundByContentAtAnyDepthAndClutterIsNot) {
  folder.write("cat/2.JPG", Picture::plain(11).png());
  folder.write("cat/3", Picture::plain(12).jpeg());
  folder.write("cat/a/b/4.png", Picture::plain(13).jpeg() + "a video that a phone appended");
  folder.write("Zebra/1.jpeg", Picture::plain(30).jpeg(true));
  for (const char* name :
       {"cat/.5.png", "cat/.git/5.png", ".ipynb_checkpoints/5.png", "__MACOSX/cat/5.png", "dog/Thumbs.db"}) {
    folder.write(name, Picture::plain(99).png());
  }
  for (const char* name : {"cat/._1.png", "cat/1.xml", "README.md", "dog/notes.txt"}) folder.write(name, "BMW");
  fs::create_symlink("../cat/1.png", folder.path() / "dog/link.png");
  fs::create_symlink("..", folder.path() / "dog/up");
  fs::create_symlink("../..", folder.path() / "cat/a/top");
  fs::create_symlink(".", folder.path() / "here");
  fs::create_symlink("self", folder.path() / "dog/self");
  const data::Splits splits = read();
  EXPECT_EQ(splits.classes, 3);
  EXPECT_EQ(splits.valid, nullptr);
  EXPECT_THAT(splits.preparation->signature().classes, ElementsAre("Zebra", "cat", "dog"));
  EXPECT_THAT(contents(*splits.train),
              ElementsAre(Pair(0, 30), Pair(1, 10), Pair(1, 11), Pair(1, 12), Pair(1, 13), Pair(2, 20), Pair(2, 10)));
}

TEST_F(Images, InTheFolderOfARunAreNotData) {
  for (const std::string run : {"out/", "cat/out/"}) {
    folder.write(run + "run.json", "{}");
    folder.write(run + "plot.png", Picture::plain(99).png());
  }
  EXPECT_THAT(contents(*read().train), ElementsAre(Pair(0, 10), Pair(1, 20)));
}

TEST_F(Images, HaveOneClassHoweverItsAccentsAreStored) {
  folder.write("cafe\u0301/1.png", Picture::plain(30).png());
  folder.write("caff/1.png", Picture::plain(40).png());
  const data::Splits apart = read();
  EXPECT_THAT(apart.preparation->signature().classes, ElementsAre("caff", "caf\u00E9", "cat", "dog"));
  fs::rename(folder.path() / "cafe\u0301", folder.path() / "caf\u00E9");
  EXPECT_EQ(apart.preparation->labelled(folder.path())->fingerprint(), apart.train->fingerprint());
  EXPECT_EQ(read().train->fingerprint(), apart.train->fingerprint());
}

TEST_F(Images, InOtherFormatsAreNamed) {
  EXPECT_THAT(fault_with("cat/x.jpg", "1234ftypavif"), HasSubstr("cat/x.jpg: is in the format AVIF; convert"));
  EXPECT_THAT(fault_with("cat/x", "\0\0\0\x18"s + "ftypheic"), HasSubstr("cat/x: is in the format HEIC"));
  EXPECT_THAT(fault_with("cat/x.PNG", ""), HasSubstr("x.PNG: is empty"));
  EXPECT_THAT(fault_with("cat/x.jpg", "<!DOCTYPE html>"), HasSubstr("x.jpg: is a web page"));
  EXPECT_THAT(fault_with("cat/x.ppm", "P6 1 1 255 abc"), HasSubstr("x.ppm: is not a JPEG, PNG"));
  for (int i = 10; i < 33; ++i) folder.write(fmt::format("dog/{}.gif", i), "GIF87a");
  EXPECT_THAT(refusal([&] { read(); }), testing::ContainsRegex("^23 images cannot.*dog/29.gif: [^/]*and 3 more$"));
}

TEST_F(Images, CutOffAnywhereAreRefusedBeforehandAlsoInAFolderTooLargeToDecode) {
  options.verify = false;
  const Picture picture = Picture::busy(9, 9);
  for (const std::string& whole : {picture.png(), picture.jpeg(), picture.jpeg(true)}) {
    for (std::size_t size = 4; size < whole.size(); size += size + 30 < whole.size() ? 7 : 1) {
      EXPECT_THAT(fault_with("cat/x", whole.substr(0, size)), HasSubstr("cat/x: is cut off")) << size;
    }
  }
}

TEST_F(Images, DamagedWithinAreRefusedBeforehandOrElseWhenRead) {
  for (std::string file : {Picture::busy(64, 64).png(), Picture::busy(64, 64).jpeg()}) {
    file.replace(file.size() / 2, 2, "\xFF\xD9");
    options.verify.reset();
    EXPECT_THAT(fault_with("cat/x", file), HasSubstr("cat/x: is damaged"));
    options.verify = false;
    folder.write("cat/x", file);
    const data::Splits splits = read();
    EXPECT_THAT([&] { splits.train->sample(1); },
                testing::ThrowsMessage<data::DamagedSample>(HasSubstr("cat/x: is damaged")));
  }
}

TEST_F(Images, DamagedWithinAndThenMendedAreTheSameData) {
  std::string file = Picture::busy(200, 200).jpeg();
  options.verify = false;
  folder.write("cat/x", file);
  const std::uint64_t sound = read().train->fingerprint();
  ASSERT_GT(file.size(), 10000U);
  folder.write("cat/x", file.replace(file.size() / 2, 2, "\xFF\xD9"));
  EXPECT_EQ(read().train->fingerprint(), sound);
}

TEST_F(Images, ToPredictForAreAllListedAndOnlyTheDamagedFail) {
  const auto preparation = read().preparation;
  folder.write("cat/2.jpg", "");
  const data::Questions questions = preparation->unlabelled(folder.path());
  ASSERT_EQ(questions.samples->size(), 3);
  EXPECT_THROW(questions.samples->sample(1), data::DamagedSample);
  EXPECT_NO_THROW(questions.samples->sample(2));
}

TEST_F(Images, OfTooManyPixelsAreRefusedFromTheHeader) {
  std::string jpeg = Picture::plain(0).jpeg();
  jpeg.replace(jpeg.find("\xFF\xC0") + 5, 4, "\x40\x01\x40\x02");
  EXPECT_THAT(fault_with("cat/x", jpeg), HasSubstr("x: has 16386 x 16385 pixels, and the limit is 134217728"));
  std::string png = Picture::plain(0).png().replace(16, 8, "\x7F\0\0\0\0\0\0\x02"s);
  const auto checksum = crc32(0, reinterpret_cast<const Bytef*>(&png[12]), 17);
  for (int i = 0; i < 4; ++i) png[29 + i] = static_cast<char>(checksum >> (24 - (8 * i)));
  EXPECT_THAT(fault_with("cat/x", png), HasSubstr("x: has 2130706432 x 2 pixels"));
}

TEST_F(Images, InFoldersThatAreNotClassesAreRefused) {
  const std::string png = Picture::plain(0).png();
  EXPECT_THAT(fault_with("stray.png", png), HasSubstr("stray.png: has no class"));
  EXPECT_THAT(fault_with("eel/notes.txt", "none yet"), HasSubstr("eel: holds no JPEG, PNG"));
  fs::create_symlink("gone.png", folder.path() / "cat/2.png");
  EXPECT_THAT(refusal([&] { read(); }), HasSubstr("cat/2.png: cannot be read: No such file"));
  options.path /= "set";
  EXPECT_THAT(refusal([&] { read(); }), HasSubstr("set: cannot be read: No such file"));
  EXPECT_THAT(fault_with("set/cat/1.png", png), HasSubstr("set: holds only the folder cat"));
}

TEST_F(Images, ToEvaluateOnKeepTheNumbersOfTheirClasses) {
  const ScratchFolder valid;
  valid.write("dog/1.png", Picture::plain(40).png());
  options.valid = valid.path();
  EXPECT_THAT(contents(*read().valid), ElementsAre(Pair(1, 40)));
  valid.write("Cat/1.png", Picture::plain(50).png());
  EXPECT_THAT(refusal([&] { read(); }), HasSubstr("Cat: is not one of the 2 classes of the training data"));
}

TEST_F(Images, HaveAFingerprintOfTheirContentAndClassesButNotOfTheirPlace) {
  const std::uint64_t before = read().train->fingerprint();
  const ScratchFolder other;
  other.write("dog/1.png", Picture::plain(20).png());
  other.write("cat/1.png", Picture::plain(10).png());
  other.write("cat/.DS_Store", "");
  options.path = other.path();
  EXPECT_EQ(read().train->fingerprint(), before);
  other.write("cat/1.png", Picture::plain(11).png());
  const std::uint64_t repainted = read().train->fingerprint();
  EXPECT_NE(repainted, before);
  fs::rename(other.path() / "dog", other.path() / "eel");
  EXPECT_NE(read().train->fingerprint(), repainted);
}

TEST_F(Images, AreCroppedWithinTheLimitsAndFlippedHalfOfTheTime) {
  // Red and green say where a pixel was.
  folder.write("cat/1.png", Picture(256, 256, [](int x, int y, int channel) { return channel == 0 ? x : y; }).png());
  options.size = 8;
  options.min_area = 0.25;
  options.flip = true;
  const auto train = read().train;
  int flips = 0;
  std::set<double> areas;
  for (std::uint64_t key = 0; key < 200; ++key) {
    const HostTensor input = augmented(*train, key);
    const auto at = input.values<float>();
    const double width = (at[6] - at[1]) * 8 / 5;
    const double height = (at[64 + 48] - at[64 + 8]) * 8 / 5;
    flips += width < 0 ? 1 : 0;
    areas.insert(std::abs(width) * height);
    EXPECT_NEAR(std::log(std::abs(width) / height), 0, std::log(4.0 / 3) + 0.03);
  }
  EXPECT_NEAR(*areas.begin(), 0.26, 0.02);
  EXPECT_NEAR(*areas.rbegin(), 0.95, 0.06);
  EXPECT_NEAR(flips, 100, 25);
  EXPECT_EQ(augmented(*train, 7), augmented(*train, 7));
  options.min_area = 1;
  options.flip = false;
  EXPECT_EQ(augmented(*read().train, 7), train->sample(0).input);
}

TEST_F(Images, AreMirroredOnlyIfAskedOrByTheFirstEdition) {
  folder.write("cat/1.png", Picture::busy(8, 8).png());
  options.min_area = 1;
  const auto is_ever_mirrored = [](const data::Splits& splits) {
    bool mirrored = false;
    for (int key = 0; key < 20; ++key) mirrored |= augmented(*splits.train, key) != splits.train->sample(0).input;
    return mirrored;
  };
  EXPECT_FALSE(is_ever_mirrored(read()));
  EXPECT_FALSE(is_ever_mirrored(read_job("min_area = 1")));
  EXPECT_TRUE(is_ever_mirrored(read_job("min_area = 1\nflip = true")));
  EXPECT_TRUE(is_ever_mirrored(by_first_edition([&] { return read(); })));
  EXPECT_TRUE(is_ever_mirrored(by_first_edition([&] { return read_job("min_area = 1"); })));
  EXPECT_FALSE(is_ever_mirrored(by_first_edition([&] { return read_job("min_area = 1\nflip = false"); })));
}

TEST_F(Images, ThatAreLeftAfterHoldingSomeOutAreStillAugmented) {
  for (const int width : {30, 31}) folder.write(fmt::format("cat/{}.png", width - 29), Picture::busy(width, 20).png());
  options.valid = 0.5;
  const data::Splits splits = read();
  EXPECT_TRUE(splits.train->costly());
  EXPECT_NE(augmented(*splits.train, 1), splits.train->sample(0).input);
}

TEST_F(Images, ThatAreNewAreTreatedAlikeByASavedPreparation) {
  folder.write("cat/1.png", Picture::busy(30, 20).png());
  const data::Splits splits = read_job("size = 9\ncrop_ratio = 0.7\ninterpolation = 'bicubic'\nmean = 0.3");
  const std::string json = splits.preparation->to_json();
  const auto saved = detail::image_preparation(json, "x.json");
  EXPECT_EQ(saved->to_json(), json);
  EXPECT_EQ(saved->signature().input, (TensorType{DType::f32, {3, 9, 9}}));
  EXPECT_EQ(saved->labelled(folder.path())->fingerprint(), splits.train->fingerprint());
  const std::string cat = folder.path() / "cat/1.png";
  EXPECT_THAT(saved->unlabelled(folder.path()).names, ElementsAre(cat, HasSubstr("dog/1.png")));
  EXPECT_EQ(saved->unlabelled(cat).samples->sample(0).input, splits.train->sample(0).input);
  EXPECT_THAT(refusal([&] { saved->unlabelled(folder.write("a.txt", "a")); }), HasSubstr("a.txt: is not a JPEG, PNG"));
  const std::string newer = std::string(json).replace(json.find("\"format\":2") + 9, 1, "3");
  EXPECT_THAT(refusal([&] { detail::image_preparation(newer, "x.json"); }), HasSubstr("x.json: for \"format\""));
  EXPECT_THAT(refusal([&] { detail::image_preparation("{}", "x.json"); }), HasSubstr("x.json: is damaged"));
}

TEST_F(Images, TakeTheirKeysFromTheJobAndTheRestFromTheModel) {
  const data::Splits splits = read_job("channels = 1\ndeviation = 0.5", {.size = 1, .mean = {0, 0, 0.3}});
  const data::Sample sample = splits.train->sample(0);
  EXPECT_THAT(sample.input.values<float>(), ElementsAre(testing::FloatNear(((10.0 / 255) - 0.1) / 0.5, 1e-6)));
  for (const std::string key : {"size = 0", "channels = 4", "mean = [0.5, 0.5]", "mean = 128", "deviation = 0",
                                "crop_ratio = 1.1", "min_area = 0", "valid = 1.5", "interpolation = 'nearest'"}) {
    EXPECT_THAT(refusal([&] { read_job(key); }), HasSubstr("job.toml:3: data." + key.substr(0, key.find(' '))));
  }
}

TEST_F(Images, ForAModelThatHasLearntKeepItsSizeAndItsClassesUnlessOneIsNew) {
  const auto first = read_job("size = 5\nmean = 0.2").preparation;
  fs::remove_all(folder.path() / "cat");
  const data::Splits fewer = read_job("", {}, first.get());
  EXPECT_EQ(fewer.preparation->to_json(), first->to_json());
  EXPECT_EQ(fewer.train->sample(0).target, HostTensor(1));
  folder.write("eel/1.png", Picture::plain(30).png());
  const data::Signature other = read_job("", {}, first.get()).preparation->signature();
  EXPECT_THAT(other.classes, ElementsAre("dog", "eel"));
  EXPECT_EQ(other.input, first->signature().input);
}

TEST(Jpeg, APartIsDecodedToThePixelsThatItHasInTheWhole) {
  for (const bool progressive : {false, true}) {
    const std::string file = Picture::busy(51, 53).jpeg(progressive);
    detail::Canvas first;
    detail::Canvas second;
    const detail::Pixels whole = detail::jpeg_codec.decode(file, {0, 0, 51, 53}, first);
    for (int edge = 0; edge < 51; ++edge) {
      for (const detail::Box box :
           {detail::Box{edge, edge, 51 - edge, 53 - edge}, {0, 0, edge + 1, edge + 1}, {edge, edge, 1, 1}}) {
        const detail::Pixels part = detail::jpeg_codec.decode(file, box, second);
        for (int y = 0; y < box.height; ++y) {
          ASSERT_EQ(std::memcmp(part.row(y), whole.part(box).row(y), box.width * detail::Pixels::bytes), 0) << edge;
        }
      }
    }
  }
}

TEST(ThreadPool, TakesEachTurnOnceAndThrowsWhatTheLowestDid) {
  detail::ThreadPool pool(4);
  for (const int count : {0, 1, 5, 1000, 3}) {
    std::vector<int> turns(count);
    pool.for_each(count, [&](std::int64_t i) { ++turns[i]; });
    EXPECT_EQ(turns, std::vector<int>(count, 1));
    const auto fail = [](std::int64_t i) {
      if (i >= 7) throw InputError(std::to_string(i));
    };
    EXPECT_EQ(refusal([&] { pool.for_each(count + 8, fail); }), "7");
  }
}

}  // namespace
}  // namespace troupe::test
