#include "troupe/store/detail/floats.hpp"

#include <gtest/gtest.h>

#include <cmath>

namespace troupe::test {
namespace {

/// Each finite value comes back as its bits. Between two neighbours the nearer wins, and in the middle the even one.
void expect_nearest(const std::string& dtype, std::uint16_t (*bits_of)(float), std::uint16_t infinity) {
  const auto value_of = [&](std::uint16_t bits) {
    return detail::widen({.dtype = dtype, .shape = {1}, .bytes = std::as_bytes(std::span(&bits, 1))})
        .values<float>()[0];
  };
  for (std::uint16_t bits = 0; bits + 1 < infinity; ++bits) {
    const float low = value_of(bits);
    const float middle = low + ((value_of(bits + 1) - low) / 2);
    ASSERT_EQ(bits_of(low), bits);
    ASSERT_EQ(bits_of(-low), bits | 0x8000);
    ASSERT_EQ(bits_of(std::nextafter(middle, 0.0F)), bits);
    ASSERT_EQ(bits_of(middle), bits + (bits % 2));
    ASSERT_EQ(bits_of(std::nextafter(middle, INFINITY)), bits + 1);
  }
  EXPECT_EQ(bits_of(std::numeric_limits<float>::max()), infinity);
  EXPECT_TRUE(std::isnan(value_of(bits_of(NAN))));
}

TEST(Floats, NarrowingToF16RoundsToTheNearest) { expect_nearest("F16", detail::f16_bits, 0x7c00); }

TEST(Floats, NarrowingToBf16RoundsToTheNearest) { expect_nearest("BF16", detail::bf16_bits, 0x7f80); }

}  // namespace
}  // namespace troupe::test
