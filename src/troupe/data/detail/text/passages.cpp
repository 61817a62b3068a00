#include "troupe/data/detail/text/passages.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_map>

namespace troupe::detail {
namespace {

/// A passage's digest is the polynomial of its tokens at this point, so the next one follows from it in two products.
constexpr std::uint64_t digest_base = 0x9E37'79B9'7F4A'7C15;

std::uint64_t with_token(std::uint64_t digest, std::int32_t token) { return (digest + token) * digest_base; }

std::vector<std::int32_t> tokens_from(const TokenRun& text, std::int64_t first, std::int64_t count) {
  std::vector<std::int32_t> tokens(std::min(count, text.size() - first));
  text.copy(first, std::as_writable_bytes(std::span(tokens)));
  return tokens;
}

/// Of a sample of the different passages in `held`, those that `trained` has at least so many `times`.
double share_found(const TokenRun& held, const TokenRun& trained, std::int64_t length, std::int64_t times) {
  constexpr std::int64_t most_samples = 1024;
  constexpr int filter_bits = 18;
  const std::int64_t places = held.size() - length + 1;
  if (places < 1) return 0;

  const std::int64_t samples = std::min(places, most_samples);
  std::unordered_map<std::uint64_t, std::int64_t> counts;
  std::vector<bool> may_be_sought(1 << filter_bits);  // Spares nearly every place a look into the map.
  for (std::int64_t i = 0; i < samples; ++i) {
    const std::vector<std::int32_t> tokens = tokens_from(held, places * i / samples, length);
    const std::uint64_t digest = std::accumulate(tokens.begin(), tokens.end(), std::uint64_t{0}, with_token);
    counts[digest] = 0;
    may_be_sought[digest >> (64 - filter_bits)] = true;
  }
  for_each_passage(trained, length, [&](std::span<const std::uint64_t> digests) {
    for (const std::uint64_t digest : digests) {
      if (!may_be_sought[digest >> (64 - filter_bits)]) continue;
      if (const auto entry = counts.find(digest); entry != counts.end()) ++entry->second;
    }
  });
  const auto found = std::ranges::count_if(counts, [&](const auto& entry) { return entry.second >= times; });
  return static_cast<double>(found) / static_cast<double>(counts.size());
}

}  // namespace

void for_each_passage(const TokenRun& text, std::int64_t length,
                      const std::function<void(std::span<const std::uint64_t>)>& take) {
  constexpr std::int64_t block = 1 << 16;
  if (text.size() > 1 << 28) return;
  std::uint64_t weight_of_first = 1;
  for (std::int64_t i = 0; i < length; ++i) weight_of_first *= digest_base;
  std::vector<std::uint64_t> digests;
  for (std::int64_t first = 0; first + length <= text.size(); first += block) {
    const std::vector<std::int32_t> tokens = tokens_from(text, first, block + length - 1);
    std::uint64_t digest = std::accumulate(tokens.begin(), tokens.begin() + length - 1, std::uint64_t{0}, with_token);
    digests.resize(tokens.size() + 1 - length);
    for (std::size_t place = 0; place < digests.size(); ++place) {
      digests[place] = with_token(digest, tokens[place + length - 1]);
      digest = digests[place] - (weight_of_first * tokens[place]);
    }
    take(digests);
  }
}

bool has_passages_of(const TokenRun& trained, const TokenRun& held, std::int64_t length, double share) {
  const double known = share_found(held, trained, length, 1);
  return known > share && known > share + (2 * share_found(trained, trained, length, 2));
}

}  // namespace troupe::detail
