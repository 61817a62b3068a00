#include "troupe/models/sampling.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <set>

#include "troupe/core/error.hpp"
#include "troupe/ops/detail/arguments.hpp"

namespace troupe::models {
namespace {

constexpr std::size_t at_once = 32;

/// Calls `visit` with each token whose logit is `wanted`. It is quick where few are, since it asks about many at once.
template <class Wanted, class Visit>
void for_each_token(std::span<const float> logits, Wanted wanted, Visit visit) {
  for (std::size_t first = 0; first < logits.size(); first += at_once) {
    const std::size_t count = std::min(at_once, logits.size() - first);
    if (count == at_once) {
      int found = 0;
      for (std::size_t i = 0; i < at_once; ++i) found += wanted(logits[first + i]);
      if (found == 0) continue;
    }
    for (std::size_t token = first; token < first + count; ++token) {
      if (wanted(logits[token])) visit(static_cast<std::int32_t>(token));
    }
  }
}

/// Orders tokens from the likeliest on, and equals by their numbers.
auto likelier_by(std::span<const float> logits) {
  return [logits](std::int32_t a, std::int32_t b) { return std::pair(-logits[a], a) < std::pair(-logits[b], b); };
}

/// The first `count` tokens in that order.
std::vector<std::int32_t> likeliest(std::span<const float> logits, std::int64_t count) {
  std::vector<std::int32_t> heap;
  float least = -INFINITY;  // Of the heap, once it is full.
  const auto wanted = [&](float logit) { return static_cast<int>(logit > least) | static_cast<int>(logit * 0 != 0); };
  for_each_token(logits, wanted, [&](std::int32_t token) {
    if (!std::isfinite(logits[token]))
      throw Error("the model's logits are not finite, so there is nothing to draw from");
    if (std::ssize(heap) == count) {
      std::ranges::pop_heap(heap, likelier_by(logits));
      heap.pop_back();
    }
    heap.push_back(token);
    std::ranges::push_heap(heap, likelier_by(logits));
    if (std::ssize(heap) == count) least = logits[heap.front()];
  });
  std::ranges::sort_heap(heap, likelier_by(logits));
  return heap;
}

/// The tokens from the likeliest on, whose weight is 1, with the running total of their weights.
///
/// Sorting a vocabulary would take ten times as long as a GPU takes for the model. So the weights are added up in
/// narrow bands, and only a band that is asked about is sorted.
class Ranking {
 public:
  struct Entry {
    std::int32_t token;
    double total;  ///< Its own weight included.
  };

  Ranking(std::span<const float> logits, float largest, double temperature)
      : logits_(logits),
        largest_(largest),
        scale_(static_cast<float>(std::clamp<double>(fineness / temperature, FLT_MIN, FLT_MAX))) {
    for (std::size_t first = 0; first < logits.size(); first += at_once)
      add(logits.subspan(first, std::min(at_once, logits.size() - first)));
    double total = 0;
    for (int band = 0; band < bands; ++band) totals_[band] = total += totals_[band] * top_of(band);
  }

  double total() const { return totals_.back(); }

  /// The first with at least this total.
  Entry reaching(double total) const {
    const auto entries =
        band(static_cast<int>(std::ranges::lower_bound(totals_, std::min(total, totals_.back())) - totals_.begin()));
    return *std::ranges::lower_bound(entries.begin(), entries.end() - 1, total, {}, &Entry::total);
  }

  /// Of those with at least this weight.
  double total_down_to(double weight) const {
    const double deepest = -std::log(weight) * fineness;
    if (deepest >= bands) return total();
    const auto last = static_cast<int>(deepest);
    double total = total_before(last);
    for (const Entry& entry : band(last)) {
      if (depth(logits_[entry.token]) <= deepest) total = entry.total;
    }
    return total;
  }

 private:
  static constexpr int fineness = 64;  ///< Over so many bands, the weight falls by a factor of e.
  /// Even a million of the tokens below the last band would not be drawn once in a million times.
  static constexpr int bands = 28 * fineness;

  /// How many bands a logit lies below the largest.
  float depth(float logit) const { return (largest_ - logit) * scale_; }

  static double top_of(int band) { return std::exp(-band / double{fineness}); }

  /// exp(-depth / fineness), to within a millionth for a depth below 1.
  static float within_band(float depth) {
    return 1 - (depth * ((1.F / fineness) - (depth * (0.5F / fineness / fineness))));
  }

  /// In two loops, of which the compiler vectorizes the first.
  void add(std::span<const float> some) {
    std::array<float, at_once> weights{};
    std::array<int, at_once> places{};
    std::ranges::copy(some, weights.begin());
    for (std::size_t i = 0; i < at_once; ++i) {
      // As integers, which are ordered like floats that are not negative, and whose minimum takes no branch.
      const auto below = std::bit_cast<float>(
          std::min(std::bit_cast<int>(std::abs(depth(weights[i]))), std::bit_cast<int>(float{bands})));
      places[i] = static_cast<int>(below);
      weights[i] = within_band(below - static_cast<float>(places[i]));
    }
    for (std::size_t i = 0; i < some.size(); ++i) {
      if (places[i] < bands) totals_[places[i]] += weights[i];
    }
  }

  double total_before(int band) const { return band > 0 ? totals_[band - 1] : 0; }

  std::vector<Entry> band(int number) const {
    const auto top = static_cast<float>(number);
    std::vector<Entry> entries;
    for_each_token(
        logits_,
        [&](float logit) { return static_cast<int>(depth(logit) >= top) & static_cast<int>(depth(logit) < top + 1); },
        [&](std::int32_t token) { entries.push_back({token}); });
    std::ranges::sort(entries, likelier_by(logits_), &Entry::token);
    double total = total_before(number);
    for (Entry& entry : entries) entry.total = total += top_of(number) * within_band(depth(logits_[entry.token]) - top);
    return entries;
  }

  std::span<const float> logits_;
  float largest_;
  float scale_;
  std::array<double, bands> totals_{};  ///< At the end of each band.
};

std::int32_t draw(const Ranking& ranking, const SamplingOptions& options, double chance) {
  const double within_top_p =
      options.top_p < 1 ? ranking.reaching(options.top_p * ranking.total()).total : ranking.total();
  return ranking.reaching(chance * std::min(within_top_p, ranking.total_down_to(options.min_p))).token;
}

}  // namespace

void check(const SamplingOptions& options) {
  const auto expect = [](bool holds, std::string_view what) { detail::expect(holds, "generate", what); };
  expect(std::isfinite(options.temperature) && options.temperature >= 0, "a temperature that is not negative");
  expect(options.top_k >= 0, "a top-k that is not negative");
  expect(options.top_p > 0 && options.top_p <= 1, "a top-p above 0 and at most 1");
  expect(options.min_p >= 0 && options.min_p <= 1, "a min-p from 0 to 1");
  expect(std::isfinite(options.repetition_penalty) && options.repetition_penalty > 0, "a positive repetition penalty");
}

std::int32_t sample(std::span<float> logits, std::span<const std::int32_t> text, const SamplingOptions& options,
                    double chance) {
  if (const auto penalty = static_cast<float>(options.repetition_penalty); penalty != 1) {
    for (const std::int32_t token : std::set(text.begin(), text.end()))
      logits[token] = logits[token] > 0 ? logits[token] / penalty : logits[token] * penalty;
  }
  const bool limited = options.temperature > 0 && options.top_k > 0;
  const std::vector<std::int32_t> tokens = likeliest(logits, limited ? options.top_k : 1);
  if (options.temperature == 0) return tokens.front();
  if (!limited) return draw({logits, logits[tokens.front()], options.temperature}, options, chance);
  std::vector<float> theirs(tokens.size());
  std::ranges::transform(tokens, theirs.begin(), [&](std::int32_t token) { return logits[token]; });
  return tokens[draw({theirs, theirs.front(), options.temperature}, options, chance)];
}

}  // namespace troupe::models
