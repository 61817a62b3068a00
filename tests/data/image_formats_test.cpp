// What becomes of the pixels of each format, and of transparent and deep ones.

#include <fmt/format.h>

#include "tests/data/image_fixture.hpp"
#include "tests/data/picture_formats.hpp"
#include "troupe/data/detail/images/transform.hpp"

namespace troupe::test {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;
using Levels = std::vector<std::uint8_t>;

class ImageFormats : public Images {
 protected:
  /// The planes of red, green and blue, or of grey, of a picture that has this size already.
  static std::vector<int> levels_in(const std::string& file, int width, int height, std::size_t channels = 3) {
    const detail::ImageTransform transform{
        .height = height, .width = width, .mean = std::vector(channels, 0.0), .deviation = std::vector(channels, 1.0)};
    HostTensor input(transform.input());
    transform.apply(file, std::nullopt, input.bytes());
    std::vector<int> levels;
    for (const float value : input.values<float>()) levels.push_back(static_cast<int>(std::lround(value * 255)));
    return levels;
  }

  static Levels with_opacity(const Picture& picture) {
    Levels rgba;
    for (std::size_t i = 0; i < picture.rgb.size(); ++i) {
      rgba.push_back(picture.rgb[i]);
      if (i % 3 == 2) rgba.push_back(255);
    }
    return rgba;
  }

  static std::string deep_png(const std::vector<std::uint16_t>& values) {
    return png_of(2, 2, PNG_FORMAT_LINEAR_Y, values);
  }

  static std::vector<float> grey_of(const data::Dataset& samples, std::int64_t index) {
    const HostTensor input = samples.sample(index).input;
    return {input.values<float>().begin(), input.values<float>().end()};
  }

  void take_two_by_two_in_grey() {
    options = {.path = folder.path(), .size = 2, .mean = {0}, .deviation = {1}, .crop_ratio = 1};
  }
};

TEST_F(ImageFormats, EachGivesThePixelsOfThePng) {
  const Picture picture = Picture::busy(7, 11);
  for (const std::string& file : {webp_of(7, 11, with_opacity(picture)), bmp_of(picture), tiff_of(7, 11, picture.rgb),
                                  tiff_of(7, 11, with_opacity(picture))}) {
    EXPECT_EQ(levels_in(file, 7, 11), levels_in(picture.png(), 7, 11)) << file.substr(0, 2);
    folder.write("cat/x", file);
    EXPECT_EQ(read().train->size(), 3);
  }
  const Levels grey(picture.rgb.begin(), picture.rgb.begin() + 77);
  for (const std::string& file : {gif_of(7, 11, grey), gif_of(7, 11, grey, true), tiff_of(7, 11, grey)}) {
    EXPECT_EQ(levels_in(file, 7, 11, 1), std::vector<int>(grey.begin(), grey.end())) << file.substr(0, 2);
  }
}

TEST_F(ImageFormats, ATiffIsTurnedUpright) {
  const Levels levels{1, 2, 3, 4, 5, 6};
  const std::vector<std::uint16_t> deep{257, 514, 771, 1028, 1285, 1542};
  for (const std::string& file :
       {tiff_of(3, 2, levels, ORIENTATION_RIGHTTOP), tiff_of(3, 2, deep, ORIENTATION_RIGHTTOP)}) {
    EXPECT_THAT(levels_in(file, 2, 3, 1), ElementsAre(4, 1, 5, 2, 6, 3));
  }
  EXPECT_THAT(levels_in(tiff_of(3, 2, levels, ORIENTATION_BOTRIGHT), 3, 2, 1), ElementsAre(6, 5, 4, 3, 2, 1));
}

TEST_F(ImageFormats, ABmpMayHaveAPaletteRunsMasksOrRowsFromTheTop) {
  const std::string palette = "\x0A\x0A\x0A\0\x14\x14\x14\0"s;
  const auto expected = ElementsAre(20, 10, 20, 10, 10, 10);
  EXPECT_THAT(levels_in(bmp_file(3, 2, 1, 0, palette, "\0\0\0\0\xA0\0\0\0"s), 3, 2, 1), expected);
  EXPECT_THAT(levels_in(bmp_file(3, -2, 8, 0, palette, "\1\0\1\0\0\0\0\0"s), 3, 2, 1), expected);
  EXPECT_THAT(levels_in(bmp_file(3, 2, 8, 1, palette, "\3\0\0\0\0\3\1\0\1\0\0\1"s), 3, 2, 1), expected);
  EXPECT_THAT(levels_in(bmp_file(3, 2, 4, 2, palette, "\3\0\0\0\3\x10\0\1"s), 3, 2, 1), expected);
  EXPECT_THAT(levels_in(bmp_file(1, 1, 32, 0, "", "\1\2\3\0"s), 1, 1), ElementsAre(3, 2, 1));
  const std::string masks = "\0\xF8\0\0\xE0\x07\0\0\x1F\0\0\0"s;
  EXPECT_THAT(levels_in(bmp_file(1, 1, 16, 3, masks, "\x1F\xF8\0\0"s), 1, 1), ElementsAre(255, 0, 255));
}

TEST_F(ImageFormats, EachIsRefusedByNameIfItIsCutOff) {
  const Picture picture = Picture::busy(7, 11);
  for (const std::string& whole : {webp_of(7, 11, with_opacity(picture)), bmp_of(picture), tiff_of(7, 11, picture.rgb),
                                   gif_of(7, 11, picture.rgb)}) {
    for (std::size_t size = 12; size + 30 < whole.size(); size += 13) {
      EXPECT_THAT(fault_with("cat/x", whole.substr(0, size)), testing::ContainsRegex("cat/x: is .*cut off")) << size;
    }
  }
}

TEST_F(ImageFormats, AStrokeOfAnyLevelShowsOnTransparency) {
  for (int ink = 0; ink < 256; ink += 5) {
    const auto level = static_cast<std::uint8_t>(ink);
    const Levels rgba{level, level, level, 255, level, level, level, 0};
    const auto deep = static_cast<std::uint16_t>(257 * ink);
    for (const std::string& file :
         {png_of(2, 1, PNG_FORMAT_RGBA, rgba), png_of(2, 1, PNG_FORMAT_RGBA_COLORMAP, Levels{0, 1}, rgba),
          webp_of(2, 1, rgba), tiff_of(2, 1, rgba), tiff_of(2, 1, Levels{level, 255, level, 0}),
          png_of(2, 1, PNG_FORMAT_LINEAR_Y_ALPHA, std::vector<std::uint16_t>{deep, 65535, 0, 0}),
          gif_of(2, 1, {level, 1}, false, 1)}) {
      EXPECT_THAT(levels_in(file, 2, 1, 1), ElementsAre(ink, ink < 240 ? 255 : 128)) << file.substr(0, 4);
    }
  }
}

TEST_F(ImageFormats, WhiteGreyAndBlackStrokesShowTogether) {
  const Levels strokes{255, 255, 0, 0, 128, 255, 0, 0, 0, 255};
  EXPECT_THAT(levels_in(png_of(5, 1, PNG_FORMAT_GA, strokes), 5, 1, 1), ElementsAre(255, 192, 128, 192, 0));
}

TEST_F(ImageFormats, DeepValuesAreScaledByTheRangeOfTheTrainingFilesAndKeepTheirDetail) {
  take_two_by_two_in_grey();
  folder.write("cat/1.png", deep_png({1000, 1001, 1500, 3000}));
  const ScratchFolder valid;
  const auto brighter = valid.write("cat/1.tif", tiff_of(2, 2, std::vector<std::int16_t>{-1000, 1000, 2000, 5000}));
  options.valid = valid.path();
  const data::Splits splits = read();
  EXPECT_THAT(grey_of(*splits.train, 0), Pointwise(FloatNear(1e-6), {0.0, 0.0005, 0.25, 1.0}));
  EXPECT_THAT(grey_of(*splits.train, 1), testing::Each(FloatNear(20.0 / 255, 1e-6)));
  EXPECT_THAT(grey_of(*splits.valid, 0), Pointwise(FloatNear(1e-6), {-1.0, 0.0, 0.5, 2.0}));
  EXPECT_THAT(splits.preparation->summary(), HasSubstr("1000 is black and 3000 is white"));
  const auto saved = detail::image_preparation(splits.preparation->to_json(), "x.json");
  EXPECT_EQ(grey_of(*saved->unlabelled(brighter).samples, 0), grey_of(*splits.valid, 0));
}

TEST_F(ImageFormats, DeepValuesAreResizedAsBytesAre) {
  const Picture picture = Picture::busy(23, 14);
  const std::vector<int> expected = levels_in(picture.png(), 5, 9);
  std::vector<float> values;
  values.reserve(picture.rgb.size());
  for (const int level : picture.rgb) values.push_back(static_cast<float>(level) / 255);
  const std::vector<int> found = levels_in(tiff_of(23, 14, values), 5, 9);
  for (std::size_t i = 0; i < expected.size(); ++i) EXPECT_NEAR(found[i], expected[i], 1) << i;
}

TEST_F(ImageFormats, APreparationOfTheFirstEditionIsAppliedAsItWas) {
  take_two_by_two_in_grey();
  folder.write("cat/1.png", deep_png({0, 100, 257, 514}));
  folder.write("dog/1.png", png_of(2, 2, PNG_FORMAT_GA, Levels{255, 255, 0, 0, 0, 0, 0, 0}));
  const std::string json = by_first_edition([&] { return read(); }).preparation->to_json();
  EXPECT_EQ(json, R"({"classes":["cat","dog"],"crop_ratio":1.0,"deviation":[1.0],"format":1,"height":2,)"
                  R"("interpolation":"bilinear","kind":"images","mean":[0.0],"width":2})");
  const auto samples = detail::image_preparation(json, "x.json")->labelled(folder.path());
  EXPECT_THAT(grey_of(*samples, 0), Pointwise(FloatNear(1e-6), {0.0, 0.0, 1.0 / 255, 2.0 / 255}));
  EXPECT_THAT(grey_of(*samples, 1), testing::Each(1));
}

}  // namespace
}  // namespace troupe::test
