#include "troupe/data/text.hpp"

#include "tests/core/fixtures.hpp"

namespace troupe::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// Each sample as "input>target", with _ for a padded input and ? for a padded target.
std::vector<std::string> windows(const data::Dataset& dataset) {
  std::vector<std::string> all(dataset.size());
  for (std::int64_t index = 0; std::string& shown : all) {
    const data::Sample sample = dataset.sample(index++);
    for (const int token : sample.input.values<std::int32_t>()) shown += token == 0 ? '_' : static_cast<char>(token);
    shown += '>';
    for (const int token : sample.target.values<std::int32_t>())
      shown += token == -100 ? '?' : static_cast<char>(token);
  }
  return all;
}

TEST(Text, TrainingHasEveryWindowAndValidationPredictsEachHeldOutByteOnce) {
  const ScratchFolder folder;
  const auto file = folder.write("a.txt", "abcdefghij");
  const data::Splits splits = data::text({.path = file, .context = 3, .valid = 0.4});
  EXPECT_EQ(splits.classes, 256);
  EXPECT_THAT(windows(*splits.train), ElementsAre("abc>bcd", "bcd>cde", "cde>def"));
  EXPECT_THAT(windows(*splits.valid), ElementsAre("fgh>ghi", "i__>j??"));
  EXPECT_THAT(windows(*data::text({.path = file, .context = 2, .valid = 0.4}).valid), ElementsAre("fg>gh", "hi>ij"));
}

TEST(Text, ValidationMayBeAnotherFileOrNothing) {
  const ScratchFolder folder;
  const auto file = folder.write("a.txt", "abcd");
  const data::Splits splits = data::text({.path = file, .context = 3, .valid = folder.write("b.txt", "xy")});
  EXPECT_THAT(windows(*splits.train), ElementsAre("abc>bcd"));
  EXPECT_THAT(windows(*splits.valid), ElementsAre("x__>y??"));
  EXPECT_EQ(data::text({.path = file, .context = 3}).valid, nullptr);
}

TEST(Text, BytesAbove127AreTokensAbove127) {
  const ScratchFolder folder;
  const data::Sample sample = data::text({.path = folder.write("a.txt", "é"), .context = 1}).train->sample(0);
  EXPECT_THAT(sample.input.values<std::int32_t>(), ElementsAre(0xC3));
  EXPECT_THAT(sample.target.values<std::int32_t>(), ElementsAre(0xA9));
}

TEST(Text, AFileOfATerabyteIsNotReadWhole) {
  const ScratchFolder folder;
  const auto file = folder.write("a.txt", "ab");
  constexpr std::int64_t size = std::int64_t{1} << 40;
  std::error_code fault;
  std::filesystem::resize_file(file, size - 1, fault);
  if (fault) GTEST_SKIP() << "the folder for temporary files takes no huge sparse file";
  const auto ending_in = [&](char last) {
    std::fstream(file, std::ios::in | std::ios::out).seekp(size - 1).put(last);
    const auto train = data::text({.path = file, .context = 2}).train;
    EXPECT_EQ(train->size(), size - 2);
    EXPECT_EQ(train->sample(size - 3).target, HostTensor(std::vector<int>{0, last}, {2}));
    return train->fingerprint();
  };
  EXPECT_NE(ending_in('y'), ending_in('z'));
}

TEST(Text, WhatCannotBeTrainedOnIsRefusedByName) {
  const ScratchFolder folder;
  const auto fault = [](const std::filesystem::path& path, double valid = 0.5) {
    return refusal([&] { data::text({.path = path, .context = 3, .valid = valid}); });
  };
  EXPECT_THAT(fault(folder.path() / "gone"), HasSubstr("gone: cannot be read"));
  EXPECT_THAT(fault(folder.path()), HasSubstr("Is a directory"));
  EXPECT_THAT(fault(folder.write("empty", "")), HasSubstr("empty: has 0 bytes"));
  EXPECT_THAT(fault(folder.write("short", "abcdef")), HasSubstr("short: has 3 bytes to train on"));
  EXPECT_THAT(fault(folder.write("packed", "\x1F\x8B 0123456789")), HasSubstr("packed: is gzipped"));
  EXPECT_THAT(fault(folder.write("good", "abcdefghij"), 10), HasSubstr("hold out is 10"));
}

}  // namespace
}  // namespace troupe::test
