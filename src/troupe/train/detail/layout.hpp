#pragma once

// Where a graph replica keeps things. Offsets count elements.
//
//   state    | trained parameters | running statistics | everything else of the model |
//   gradient | their gradients    | weighted sums      | loss, count, weight |
//   moments  | the first column, or the replica's slice of it, once for each tensor that the optimizer keeps |
//
// Trained parameters lie in the order in which the backward pass finishes their gradients, so buckets are slices. A
// matrix that is updated whole begins a block. Padding in the state and the gradient is zero, and stays so.

#include "troupe/train/detail/recipe.hpp"

namespace troupe::detail {

/// The blocks of memory that a replica's plans are given.
namespace slot {
enum : int { arena, state, compute_copy, moments, gradient, other_gradient, batch, scalars, results, count };
}

/// The slot `scalars`: what the host, `measure` and `update` pass to each other.
struct Scalars {
  float learning_rate = 0;
  float loss = 0;
  float gradient_norm = 0;
  float scale = 0;
  float finite = 0;
  std::int32_t updates = 0;
  float squares = 0;  ///< Of the gradient, where owners add them up.
};

/// The slot `batch`: RandomCounters, then the targets, then the inputs. Offsets count bytes.
struct BatchLayout {
  static constexpr std::size_t targets = 256;
  std::size_t inputs = 0;
  std::size_t bytes = 0;

  BatchLayout(const Recipe& recipe, std::int64_t samples);
};

struct Layout {
  struct Entry {
    std::string name;
    std::shared_ptr<Variable> variable;
    Rule rule;  ///< Only a parameter has one.
    std::int64_t offset = 0;

    Range range() const { return {offset, offset + element_count(variable->shape)}; }

    /// Convolutions want their weights with the channels last, and get them without a copy.
    bool channels_last() const { return variable->shape.size() == 4; }
  };

  std::vector<Entry> trained;
  std::vector<Entry> statistics;
  std::vector<Entry> fixed;  ///< Frozen, or not used in training.

  std::int64_t trained_size = 0;
  std::int64_t totals = 0;  ///< Where loss, count and weight begin.
  std::int64_t gradient_size = 0;
  std::int64_t state_size = 0;
  std::int64_t moment_columns = 0;  ///< The most tensors that an optimizer keeps beside a parameter.
  std::vector<Range> buckets;

  /// Gives each entry its offset.
  Layout(std::vector<Entry> trained, std::vector<Entry> statistics, std::vector<Entry> fixed);

  std::vector<Entry> all() const;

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
