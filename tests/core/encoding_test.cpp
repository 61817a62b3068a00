#include "troupe/core/detail/encoding.hpp"

#include "tests/core/fixtures.hpp"

namespace troupe::test {
namespace {

using namespace std::string_view_literals;
using detail::decode_text;
using testing::StartsWith;

template <class Unit>
std::string serialize(std::basic_string_view<Unit> units, bool big_endian) {
  std::string bytes;
  for (const Unit unit : units) {
    for (std::size_t i = 0; i < sizeof unit; ++i)
      bytes += static_cast<char>(unit >> (8 * (big_endian ? sizeof unit - 1 - i : i)));
  }
  return bytes;
}

TEST(Encoding, WideTextIsReadInEitherOrderWithOrWithoutItsMark) {
  for (const bool big_endian : {false, true}) {
    for (const int skipped : {0, 1}) {
      EXPECT_EQ(decode_text(serialize(u"\uFEFFaé€🙂\r\n"sv.substr(skipped), big_endian), "f"), "aé€🙂\n");
      EXPECT_EQ(decode_text(serialize(U"\uFEFFaé€🙂\r\n"sv.substr(skipped), big_endian), "f"), "aé€🙂\n");
    }
  }
}

TEST(Encoding, WhatIsNotUtf8IsWindows1252) {
  EXPECT_EQ(decode_text("\x80 \x8A \x93Gr\xFC\xDF\x94 \x99 \x9F", "f"), "€ Š “Grüß” ™ Ÿ");
  EXPECT_EQ(decode_text("\xAB\xA0\xE9t\xE9\xA0\xBB", "f"), "«\u00A0été\u00A0»");
  EXPECT_EQ(decode_text("\xEF\xBB\xBF€ 🙂", "f"), "€ 🙂");
}

TEST(Encoding, AnotherScriptsCodePageIsNotTakenForWindows1252) {
  const std::string_view cyrillic = "id\n\xEA\xE0\xF0\xF2\xE0 \xEF\xEE\xF2\xE5\xF0\xFF\xED\xE0";
  EXPECT_THAT(refusal([&] { decode_text(cyrillic, "f"); }), StartsWith("f:2: this is neither UTF-8 nor Windows-1252"));
}

TEST(Encoding, EveryKindOfLineEndBecomesOneLineFeed) {
  EXPECT_EQ(decode_text("a\r\n\r\nb\rc\n\nd", "f"), "a\n\nb\nc\n\nd");
  EXPECT_EQ(decode_text("", "f"), "");
}

TEST(Encoding, WhatCouldOnlyBeMisreadIsRefusedWithItsLine) {
  EXPECT_THAT(refusal([] { decode_text("é\r\n\xE9\n", "f"); }), StartsWith("f:2: this is not UTF-8, but other parts"));
  EXPECT_THAT(refusal([] { decode_text("да \xE9", "f"); }), StartsWith("f:1: this is not UTF-8, but other parts"));
  EXPECT_THAT(refusal([] { decode_text("ab\n\nc\0"sv, "f"); }), StartsWith("f:3: this is not text"));
  EXPECT_THAT(refusal([] { decode_text("\xFF\xFE\n\0x"sv, "f"); }), StartsWith("f:2: this is not text, or UTF-16"));
  EXPECT_THAT(refusal([] { decode_text("\xFF\xFE\x3D\xD8x\0"sv, "f"); }),
              StartsWith("f:1: this is not text, or UTF-16"));
}

TEST(Encoding, PiecesPartNeitherACharacterNorALineEnd) {
  for (const std::size_t before : {(1 << 20) - 1, (1 << 20) - 3, (1 << 20) - 4}) {
    const std::string start(before, 'a');
    std::vector<std::string> pieces;
    decode_text(start + "\r\n€\r\nz", "f", [&](std::string_view piece) { pieces.emplace_back(piece); });
    ASSERT_EQ(pieces.size(), 2);
    EXPECT_TRUE(detail::is_utf8(pieces[0]));
    EXPECT_TRUE(pieces[0] + pieces[1] == start + "\n€\nz");
  }
}

TEST(Encoding, OverlongSurrogateAndCutOffSequencesAreNotUtf8) {
  for (const char* bad : {"\xC0\x80", "\xE0\x80\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xE2\x82", "\x80"}) {
    EXPECT_FALSE(detail::is_utf8(bad));
  }
  EXPECT_TRUE(detail::is_utf8("\x7F\u0080\u07FF\u0800\uFFFF\U00010000\U0010FFFF"));
}

}  // namespace
}  // namespace troupe::test
