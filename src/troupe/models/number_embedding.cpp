#include "troupe/models/number_embedding.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "troupe/core/detail/hash.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/indexing.hpp"
#include "troupe/ops/matmul.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::models {
namespace {

/// By linear interpolation, as NumPy's is.
float quantile_of(std::span<const float> sorted, double share) {
  const double place = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  const float above = sorted[std::min(below + 1, sorted.size() - 1)];
  return std::lerp(sorted[below], above, static_cast<float>(place - static_cast<double>(below)));
}

}  // namespace

NumberEmbedding::NumberEmbedding(const Module& parent, const std::string& name, std::vector<std::int64_t> places,
                                 std::int64_t bins, std::int64_t width)
    : Module(parent, name),
      places_(std::move(places)),
      bins_(bins),
      edges_(*this, "edges", {std::ssize(places_), bins + 1}, /*initial=*/0, /*momentum=*/1),
      weight_(*this, "weight", {std::ssize(places_), 1 + bins, width}, nn::Init::normal(1 / std::sqrt(1 + bins))) {}

void NumberEmbedding::fit(const data::Dataset& samples) const {
  constexpr std::int64_t most_rows = 1 << 14;
  constexpr std::int64_t most_values = 1 << 24;
  const std::int64_t rows = std::min({samples.size(), most_rows, most_values / std::ssize(places_)});
  std::vector<std::vector<float>> columns(places_.size());
  for (std::int64_t row = 0; row < rows; ++row) {
    // Drawn, since every n-th row of a table may be alike.
    const auto drawn = static_cast<std::int64_t>(detail::derive(0, row) % samples.size());
    const data::Sample sample = samples.sample(rows < samples.size() ? drawn : row);
    for (std::size_t i = 0; i < places_.size(); ++i) columns[i].push_back(sample.input.values<float>()[places_[i]]);
  }
  std::vector<float> edges;
  for (std::vector<float>& column : columns) {
    std::ranges::sort(column);
    for (std::int64_t edge = 0; edge <= bins_; ++edge) {
      edges.push_back(quantile_of(column, static_cast<double>(edge) / static_cast<double>(bins_)));
    }
  }
  edges_.observe(Tensor(edges, {std::ssize(places_), bins_ + 1}, edges_.value().device()));
}

Tensor NumberEmbedding::operator()(const Tensor& x) const {
  const auto columns = [&](const std::vector<std::int64_t>& places) {
    const std::vector<std::int32_t> indices(places.begin(), places.end());
    return index_select(x, 1, Tensor(indices, {std::ssize(indices)}, x.device()));
  };
  const Tensor by_column = matmul(encoded(transpose(columns(places_), 0, 1)), cast(weight_, x.dtype()));
  const Tensor vectors = flatten(transpose(by_column, 0, 1), 1);

  std::vector<std::int64_t> others(x.size(1));
  std::iota(others.begin(), others.end(), 0);
  for (const std::int64_t place : places_) others.at(place) = -1;
  std::erase(others, -1);
  return others.empty() ? vectors : concat({vectors, columns(others)}, 1);
}

/// For numbers[places, batch]: each softly held within 3 of 0, and then how far through each bin it lies, from -0.5 to
/// 0.5. Equal values leave bins of no width, which give 0.
Tensor NumberEmbedding::encoded(const Tensor& numbers) const {
  const Tensor x = unsqueeze(cast(numbers, DType::f32), 2);
  // Rounded as the numbers are, so that a value which is an edge stays one.
  const Tensor edges = unsqueeze(cast(cast(edges_.value(), numbers.dtype()), DType::f32), 1);
  const Tensor lower = slice(edges, 2, 0, bins_);
  const Tensor width = slice(edges, 2, 1, bins_ + 1) - lower;
  const Tensor through = where(width > 0, clamp((x - lower) / width, 0, 1) - 0.5, 0);
  return cast(concat({x * rsqrt(1 + square(x / 3)), through}, 2), numbers.dtype());
}

}  // namespace troupe::models
