// Attention in blocks of queries. A thread holds the scores of one block against the keys that it sees, in f32. The
// backward pass computes the scores again.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/attention.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/small_product-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

/// Rows of one head of an operand [batch, positions, heads, width].
template <class T>
struct Head {
  T* first;
  Index stride;
  Index width;

  Head(void* operand, const View& view, Index sample, Index head)
      : first(static_cast<T*>(operand) + (sample * view.strides[0]) + (head * view.strides[2])),
        stride(view.strides[1]),
        width(view.shape[3]) {}

  void read(Index begin, Index rows, Matrix to) const {
    for (Index row = 0; row < rows; ++row) {
      for (Index i = 0; i < width; i += lanes)
        store(load(first + ((begin + row) * stride) + i, width - i), to[row] + i);
    }
  }

  void write(Index begin, Index rows, Matrix from) const {
    for (Index row = 0; row < rows; ++row) {
      for (Index i = 0; i < width; i += lanes)
        store(load(from[row] + i), first + ((begin + row) * stride) + i, width - i);
    }
  }
};

struct Sizes {
  Index batch, queries, heads, width, keys, groups;
  Index block;  ///< Of queries. A small one wastes less under a mask, and a large one passes over the keys less
                ///< often.
  Index parts;  ///< Into which a row may fall, where documents share it.

  Sizes(const AttentionSettings& settings, const Operands& operands)
      : batch(operands.inputs[0].shape[0]),
        queries(operands.inputs[0].shape[1]),
        heads(operands.inputs[0].shape[2]),
        width(operands.inputs[0].shape[3]),
        keys(operands.inputs[1].shape[1]),
        groups(operands.inputs[1].shape[2]),
        block(settings.limits == AttentionSettings::Limits::spans ? 24
              : keys <= 256                                       ? 32
                                                                  : 96),
        parts(settings.limits == AttentionSettings::Limits::spans && settings.causal && queries == keys
                  ? divide_up(keys, 128)
                  : 1) {}

  /// The room for a row of scores. An odd number of vectors spreads a column over all sets of the cache.
  Index row() const { return (divide_up(keys, lanes) | 1) * lanes; }
  Index room() const { return divide_up(width, lanes) * lanes; }
  Index floats_per_thread() const { return (6 * row() * room()) + (3 * block * room()) + (2 * block * row()) + row(); }
};

/// One thread's work on one group of heads, in one part of a sample.
template <class T>
class Group : Sizes {
 public:
  Group(const AttentionSettings& settings, const Operands& operands, const Addresses& at, Index task)
      : Sizes(settings, operands),
        settings_(settings),
        operands_(operands),
        at_(at),
        sample_(task / parts / groups),
        group_(task / parts % groups),
        part_{cut(task % parts), cut((task % parts) + 1)},
        own_keys_(parts > 1 ? part_ : Range{0, keys}) {
    float* next = static_cast<float*>(at.scratch) + (Context::share() * floats_per_thread());
    const auto take = [&](Index rows, Index stride) {
      return Matrix{std::exchange(next, next + (rows * stride)), stride};
    };
    for (Matrix* matrix : {&k_, &v_, &dk_, &dv_}) *matrix = take(row(), room());
    for (Matrix* matrix : {&k_transposed_, &v_transposed_}) *matrix = take(room(), row());
    for (Matrix* matrix : {&q_, &y_, &dy_}) *matrix = take(block, room());
    for (Matrix* matrix : {&weights_, &d_weights_}) *matrix = take(block, row());
    kept_ = next;
    if (part_.size() == 0) return;
    used_ = seen_by(part_.begin, part_.size());  // A cache has many keys that nobody sees yet.
    input(1, group_).read(used_.begin, used_.size(), rows_of(k_, used_));
    input(2, group_).read(used_.begin, used_.size(), rows_of(v_, used_));
    for (const Matrix matrix : {k_, v_}) std::fill(matrix[used_.end], matrix[divide_up(used_.end, lanes) * lanes], 0.F);
    transpose(rows_of(k_, used_), used_.size(), width, columns(k_transposed_, used_));
  }

  void forward() {
    for_each_block([&](Index head, Index begin, Index rows, Range seen) HWY_ATTR {
      for (Index r = 0; r < rows; ++r) {
        float* const scores = weights_[r];
        const Range own = visible(begin + r);
        Floats largest = -infinity;
        for (Index i = own.begin; i < own.end; i += lanes)
          largest = larger(largest, select(first(own.end - i), load(scores + i, own.end - i), -infinity));
        const float shift = own.size() > 0 ? largest_of(largest) : 0;
        const float total = exponentiate(scores, own, seen, shift);
        at_.output<float>(1)[place(head, begin + r)] = shift + std::log(total);
        const Floats share = own.size() > 0 ? 1 / total : 0;
        const float* const kept = draw_kept(head, begin + r, seen);
        for (Index i = seen.begin; i < seen.end; i += lanes)
          store(load(scores + i) * (kept != nullptr ? share * load(kept + i) : share), scores + i);
      }
      SmallProduct{.a = columns(weights_, seen), .b = rows_of(v_, seen), .c = y_}(rows, width, seen.size());
      output(0, head).write(begin, rows, y_);
    });
  }

  void backward() {
    for (const Matrix matrix : {dk_, dv_})
      std::fill(matrix[own_keys_.begin / lanes * lanes], matrix[own_keys_.end], 0.F);
    transpose(rows_of(v_, used_), used_.size(), width, columns(v_transposed_, used_));
    for_each_block([&](Index head, Index begin, Index rows, Range seen) HWY_ATTR {
      const Matrix weights = columns(weights_, seen);
      const Matrix d_weights = columns(d_weights_, seen);
      const Index count = seen.size();
      input(3, head).read(begin, rows, y_);
      input(5, head).read(begin, rows, dy_);
      SmallProduct{.a = dy_, .b = columns(v_transposed_, seen), .c = d_weights}(rows, count, width);
      for (Index r = 0; r < rows; ++r) differentiate_row(head, begin, r, seen);
      const float scale = settings_.scale;
      SmallProduct{.a = weights, .transposed = true, .b = dy_, .c = rows_of(dv_, seen), .add = true}(count, width,
                                                                                                     rows);
      SmallProduct{.a = d_weights, .transposed = true, .b = q_, .c = rows_of(dk_, seen), .scale = scale, .add = true}(
          count, width, rows);
      SmallProduct{.a = d_weights, .b = rows_of(k_, seen), .c = y_, .scale = scale}(rows, width, count);
      output(0, head).write(begin, rows, y_);
    });
    output(1, group_).write(own_keys_.begin, own_keys_.size(), rows_of(dk_, own_keys_));
    output(2, group_).write(own_keys_.begin, own_keys_.size(), rows_of(dv_, own_keys_));
  }

 private:
  Head<T> input(int i, Index head) const { return {at_.inputs[i], operands_.inputs[i], sample_, head}; }
  Head<T> output(int i, Index head) const { return {at_.outputs[i], operands_.outputs[i], sample_, head}; }
  Index place(Index head, Index query) const { return (((sample_ * heads) + head) * queries) + query; }

  static Matrix rows_of(Matrix matrix, Range keys) { return {matrix[keys.begin], matrix.stride}; }
  static Matrix columns(Matrix matrix, Range keys) { return {matrix.first + keys.begin, matrix.stride}; }

  Range visible(Index query) const {
    return settings_.visible(sample_, query, queries, keys, at_.input<std::int32_t>(at_.inputs.size() - 2));
  }

  /// Where a part begins: at the first query from its even share on that, with all later ones, sees nothing before it.
  Index cut(Index part) const {
    if (part == 0) return 0;
    Index found = queries;
    for (Index query = queries - 1, earliest = keys; query >= queries * part / parts; --query) {
      earliest = std::min(earliest, visible(query).begin);
      if (earliest >= query) found = query;
    }
    return found;
  }

  /// At least one key, and all that any of these queries sees, from a multiple of `lanes` on.
  Range seen_by(Index begin, Index rows) const {
    Range seen{keys - 1, 1};
    for (Index query = begin; query < begin + rows; ++query) {
      const Range own = visible(query);
      seen = {std::min(seen.begin, own.begin), std::max(seen.end, own.end)};
    }
    return {seen.begin / lanes * lanes, seen.end};
  }

  /// Calls `body(head, first query, queries, keys seen)` with the block's queries and scores in place.
  template <class Body>
  void for_each_block(const Body& body) {
    const float cap = settings_.cap;
    for (Index head = group_ * heads / groups; head < (group_ + 1) * heads / groups; ++head) {
      for (Index begin = part_.begin; begin < part_.end; begin += block) {
        const Index rows = std::min(block, part_.end - begin);
        const Range seen = seen_by(begin, rows);
        input(0, head).read(begin, rows, q_);
        SmallProduct{
            .a = q_, .b = columns(k_transposed_, seen), .c = columns(weights_, seen), .scale = settings_.scale}(
            rows, seen.size(), width);
        for (Index r = 0; cap > 0 && r < rows; ++r) {
          for (Index i = seen.begin; i < seen.end; i += lanes)
            store(cap * tanh(load(weights_[r] + i) / cap), weights_[r] + i);
        }
        body(head, begin, rows, seen);
      }
    }
  }

  /// exp(score - shift) for a vector of keys from `key` on, and 0 for those that are not a query's `own`.
  static Floats weight_of(Floats scores, Index key, Range own, float shift) {
    if (key >= own.end || key + lanes <= own.begin) return 0;
    const Mask<float> inside{hn::AndNot(first(own.begin - key).raw, first(own.end - key).raw)};
    return select(inside, exp(select(inside, scores - shift, 0)), 0);
  }

  /// Replaces a row of scores with their `weight_of`, and returns their sum.
  static float exponentiate(float* scores, Range own, Range seen, float shift) {
    Floats sum = 0;
    for (Index i = seen.begin; i < seen.end; i += lanes) {
      const Floats weight = weight_of(load(scores + i), i, own, shift);
      store(weight, scores + i);
      sum = sum + weight;
    }
    return sum_of(sum);
  }

  /// From a row of scores and of the weights' gradients, makes the weights after dropout and the scores' gradients.
  void differentiate_row(Index head, Index begin, Index r, Range seen) const {
    Floats products = 0;
    for (Index i = 0; i < width; i += lanes) products = multiply_add(load(y_[r] + i), load(dy_[r] + i), products);
    const float expected = sum_of(products);
    const float logarithm = at_.input<float>(4)[place(head, begin + r)];
    const float* const kept = draw_kept(head, begin + r, seen);
    const Range own = visible(begin + r);
    const float cap = settings_.cap;
    for (Index i = seen.begin; i < seen.end; i += lanes) {
      const Floats scores = load(weights_[r] + i);
      const Floats weight = weight_of(scores, i, own, logarithm);
      const Floats factor = kept != nullptr ? load(kept + i) : 1;
      const Floats gradient = weight * ((load(d_weights_[r] + i) * factor) - expected);
      store(cap > 0 ? gradient * (1 - (scores * scores / (cap * cap))) : gradient, d_weights_[r] + i);
      store(weight * factor, weights_[r] + i);
    }
  }

  /// What dropout multiplies a query's weights by; null without dropout.
  const float* draw_kept(Index head, Index query, Range seen) const {
    if (settings_.dropout == 0) return nullptr;
    const RandomWords words(*at_.input<RandomCounters>(at_.inputs.size() - 1), settings_.random);
    const Index base = place(head, query) * keys;
    const float factor = 1 / (1 - settings_.dropout);
    for (Index i = seen.begin; i < seen.end; ++i)
      kept_[i] = factor * static_cast<float>(unit_interval(words[base + i]) >= settings_.dropout);
    return kept_;
  }

  const AttentionSettings& settings_;
  const Operands& operands_;
  const Addresses& at_;
  Index sample_;
  Index group_;
  Range part_;      ///< Of the queries.
  Range own_keys_;  ///< Those whose gradients it writes.
  Range used_;      ///< Those that it reads.
  Matrix k_, v_, dk_, dv_, k_transposed_, v_transposed_, q_, y_, dy_, weights_, d_weights_;
  float* kept_;
};

template <class T>
Kernel make(const AttentionOp& op, const Operands& operands, Context& context) {
  const Sizes sizes(op.settings, operands);
  const auto run = [=, &context, settings = op.settings](const Addresses& at) HWY_ATTR {
    context.parallel(sizes.batch * sizes.groups * sizes.parts, sizes.queries * sizes.keys * sizes.width,
                     [&](Index begin, Index end) HWY_ATTR {
                       for (Index task = begin; task < end; ++task) {
                         Group<T> group(settings, operands, at, task);
                         at.outputs.size() == 2 ? group.forward() : group.backward();
                       }
                     });
  };
  return {run, context.threads() * sizes.floats_per_thread() * sizeof(float)};
}

}  // namespace

Kernel attention(const Attention& op, const Operands& operands, Context& context) {
  return TROUPE_FOR_FLOAT_TYPE(make);
}

Kernel attention_gradient(const AttentionGradient& op, const Operands& operands, Context& context) {
  return TROUPE_FOR_FLOAT_TYPE(make);
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {
TROUPE_DISPATCH(attention, Attention)
TROUPE_DISPATCH(attention_gradient, AttentionGradient)
}  // namespace troupe::cpu
#endif
