#pragma once

// Where a graph replica keeps things. Offsets count elements.
//
//   state    | trained parameters |
//   common                        | running statistics | unused parameters |
//   gradient | their gradients    | weighted sums      | loss, count, weight, figures |
//   moments  | the first row, once for each tensor that the optimizer keeps, and once more for its average |
//   frozen   | frozen parameters, each in f32, in bf16, in FP8, or packed: its codes and then its scales | FP8's scales
//   |
//
// Trained parameters lie in the order in which the backward pass finishes their gradients, so buckets are slices. A
// tensor that is never cut begins a block. Padding in the state and the gradient is zero, and stays so. The average of
// `common` lies behind it. Only a job with `optimizer.ema` has averages.

#include <array>

#include "troupe/train/detail/recipe.hpp"

namespace troupe::detail {

/// The blocks of memory that a replica's plans are given.
namespace slot {
enum : int {
  arena,
  state,
  compute_copy,  ///< Of the state, in bf16; or the state itself, if that is kept in bf16.
  common,
  common_copy,
  frozen,
  gathered,  ///< In place of the state and its copy, under `sharded` and `central`.
  moments,
  gradient,
  other_gradient,
  totals,   ///< The gradient buffer behind the trained parameters.
  squares,  ///< Of each block of the gradient.
  batch,
  scalars,
  first_line,  ///< Where the shard that is updated begins, for RoundingWords.
  results,
  cache,  ///< The keys and values of a model that generates.
  count
};
}

/// The slot `scalars`: what the host, `measure` and `update` pass to each other.
struct Scalars {
  static constexpr std::int64_t most_figures = 12;

  float learning_rate = 0;
  float loss = 0;
  float gradient_norm = 0;
  float scale = 0;
  float finite = 0;
  std::int32_t updates = 0;
  std::array<float, most_figures> figures{};
};

/// The slot `batch`: RandomCounters, then the targets, then the inputs. Offsets count bytes.
struct BatchLayout {
  static constexpr std::size_t targets = 256;
  std::size_t inputs = 0;
  std::size_t bytes = 0;
  TensorType input_type;  ///< Of all inputs together.

  BatchLayout(const Recipe& recipe, const BatchSize& size);
};

struct Layout {
  struct Entry {
    std::string name;
    std::shared_ptr<Variable> variable;
    Rule rule;                 ///< Only a parameter has one.
    DType dtype = DType::f32;  ///< Only a frozen parameter may have another.
    bool follows = false;      ///< It is multiplied as one with the entry before it, so the two lie side by side.
    std::int64_t offset = 0;
    std::optional<Packing> packing;  ///< Only a frozen parameter may have one. Its dtype is then u8.
    std::int64_t fp8_scale = 0;      ///< Where the scale of one in FP8 lies, in floats. Those side by side share one.

    bool in_fp8() const { return dtype == DType::u8 && !packing; }

    Range range() const { return {offset, offset + element_count(variable->shape)}; }

    /// Where the scales of a packed one begin, in floats; and where any frozen one ends, in bytes.
    std::int64_t scales_offset() const;
    std::int64_t frozen_end() const;

    /// Convolutions want their weights with the channels last, and get them without a copy.
    bool channels_last() const { return variable->shape.size() == 4; }

    /// Whether no shard may end within it.
    bool indivisible() const { return channels_last() || rule.optimizer->by_matrix(); }
  };

  std::vector<Entry> trained;
  std::vector<Entry> statistics;
  std::vector<Entry> unused;  ///< In training.
  std::vector<Entry> frozen;

  std::int64_t trained_size = 0;
  std::int64_t totals = 0;  ///< Where loss, count, weight and figures begin.
  std::int64_t gradient_size = 0;
  std::int64_t common_size = 0;
  std::int64_t frozen_bytes = 0;
  std::int64_t moment_columns = 0;  ///< The most tensors that are kept beside a parameter. Any average is the last.
  double ema = 0;                   ///< As in the rules.
  std::vector<Range> buckets;
  std::vector<Range> shards;

  /// Gives each entry its offset.
  Layout(std::vector<Entry> trained, std::vector<Entry> statistics, std::vector<Entry> unused,
         std::vector<Entry> frozen);

  /// For a model that is not trained.
  explicit Layout(std::vector<Entry> frozen) : Layout({}, {}, {}, std::move(frozen)) {}

  /// How many entries, from this one on, are multiplied as one matrix and lie without a gap.
  static std::size_t side_by_side(std::span<const Entry> entries, std::size_t first);

  /// The statistics and the unused parameters.
  std::vector<Entry> common() const;

  /// The trained entries that have an element within a range.
  std::span<const Entry> trained_within(Range range) const;

  /// The shard with this place of the trained parameters.
  int shard_at(std::int64_t place) const;

  /// What one call of an optimizer updates: a matrix, or neighbours under one rule with the padding among them.
  struct Stretch {
    Rule rule;
    std::int64_t offset = 0;
    Shape shape;
  };

  /// The trained parameters within a range that ends at cuts.
  std::vector<Stretch> stretches(Range range) const;

  /// See `Replica::cut_before`.
  std::int64_t cut_before(std::int64_t place) const;
};

}  // namespace troupe::detail
