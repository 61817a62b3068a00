#include <fmt/format.h>
#include <gtest/gtest.h>

#include <array>

#include "tests/fuzz/targets.hpp"
#include "troupe/core/detail/hash.hpp"

namespace troupe::fuzz {
namespace {

using namespace std::string_view_literals;

/// One of the seeds with up to three changes, all of which follow from the key.
std::string mutant(const Seeds& seeds, std::uint64_t key) {
  static constexpr std::array words = {"\0\0\0\0"sv, "\xFF\xFF\xFF\x7F"sv, "\xC3"sv, "\""sv, "\n"sv, "-"sv, "0"sv,
                                       "1e999"sv,    "4294967296"sv,       "null"sv, "[]"sv, "{}"sv};
  std::uint64_t draws = 0;
  const auto below = [&](std::size_t limit) { return detail::derive(key, draws++) % limit; };
  std::string input = seeds[below(seeds.size())];
  for (std::size_t changes = 1 + below(3); changes > 0 && !input.empty(); --changes) {
    const std::size_t at = below(input.size());
    const std::size_t length = 1 + below(12);
    const std::string_view word = words[below(words.size())];
    const std::string& other = seeds[below(seeds.size())];
    switch (below(8)) {
      case 0:
        input.resize(at);
        break;
      case 1:
        input.erase(at, length);
        break;
      case 2:
        input.insert(at, word);
        break;
      case 3:
        input.replace(at, word.size(), word);
        break;
      case 4:
        input.replace(at, input.find_first_of(",}]\n", at) - at, word);
        break;
      case 5:
        input.insert(at, other, below(other.size()), length);
        break;
      default:
        input[at] = static_cast<char>(input[at] ^ (1 << below(8)));
    }
  }
  return input;
}

class Reader : public testing::TestWithParam<std::size_t> {};

TEST_P(Reader, AcceptsItsSeedsAndReadsOrRefusesTheirMutants) {
  const Target target = targets()[GetParam()];
  const Seeds seeds = target.seeds();
  for (const std::string& seed : seeds) ASSERT_NO_THROW(target.read(seed)) << fmt::format("{:?}", seed);
  for (std::uint64_t key = 0; key < 2000; ++key) {
    const std::string input = mutant(seeds, key);
    ASSERT_NO_THROW(target.accepts(input)) << fmt::format("{:?}", input);
  }
}

INSTANTIATE_TEST_SUITE_P(, Reader, testing::Range<std::size_t>(0, targets().size()),
                         [](const auto& test) { return std::string(targets()[test.param].name); });

}  // namespace
}  // namespace troupe::fuzz
