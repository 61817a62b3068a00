// Attention in blocks of queries. A thread holds the scores of one block against the keys that it sees, in f32, and
// multiplies with oneDNN, which does not spread further inside a parallel region. The backward pass computes the
// scores again.

#include <oneapi/dnnl/dnnl.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/attention.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

constexpr Index block = 64;

/// c[m, n] = scale * a * b + keep * c, where a 'T' transposes an operand. Rows are `*_width` apart.
void multiply(const char* transposes, Index m, Index n, Index k, float scale, const float* a, Index a_width,
              const float* b, Index b_width, float keep, float* c, Index c_width) {
  dnnl_sgemm(transposes[0], transposes[1], m, n, k, scale, a, a_width, b, b_width, keep, c, c_width);
}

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

  void read(Index begin, Index rows, float* to) const {
    for (Index row = 0; row < rows; ++row) {
      for (Index i = 0; i < width; i += lanes)
        store(load(first + ((begin + row) * stride) + i, width - i), to + (row * width) + i, width - i);
    }
  }

  void write(Index begin, Index rows, const float* from) const {
    for (Index row = 0; row < rows; ++row) {
      for (Index i = 0; i < width; i += lanes)
        store(load(from + (row * width) + i, width - i), first + ((begin + row) * stride) + i, width - i);
    }
  }
};

struct Sizes {
  Index batch, queries, heads, width, keys, groups;

  explicit Sizes(const Operands& operands)
      : batch(operands.inputs[0].shape[0]),
        queries(operands.inputs[0].shape[1]),
        heads(operands.inputs[0].shape[2]),
        width(operands.inputs[0].shape[3]),
        keys(operands.inputs[1].shape[1]),
        groups(operands.inputs[1].shape[2]) {}

  Index row() const { return divide_up(keys, lanes) * lanes; }
  Index floats_per_thread() const { return (4 * row() * width) + (3 * block * width) + (2 * block * row()) + row(); }
};

/// One thread's work on one group of heads of one sample.
template <class T>
class Group : Sizes {
 public:
  Group(const AttentionSettings& settings, const Operands& operands, const Addresses& at, Index task)
      : Sizes(operands),
        settings_(settings),
        operands_(operands),
        at_(at),
        sample_(task / groups),
        group_(task % groups) {
    float* next = static_cast<float*>(at.scratch) + (Context::share() * floats_per_thread());
    for (float** matrix : {&k_, &v_, &dk_, &dv_}) *matrix = std::exchange(next, next + (row() * width));
    for (float** matrix : {&q_, &y_, &dy_}) *matrix = std::exchange(next, next + (block * width));
    for (float** matrix : {&weights_, &d_weights_}) *matrix = std::exchange(next, next + (block * row()));
    kept_ = next;
    length_ = settings.padded ? at.input<std::int32_t>(at.inputs.size() - 2)[sample_] : keys;
    input(1, group_).read(0, keys, k_);
    input(2, group_).read(0, keys, v_);
  }

  void forward() {
    for_each_block([&](Index head, Index begin, Index rows, Index seen) HWY_ATTR {
      for (Index r = 0; r < rows; ++r) {
        float* const scores = weights_ + (r * row());
        const Index limit = visible(begin + r);
        Floats largest = -infinity;
        for (Index i = 0; i < limit; i += lanes)
          largest = larger(largest, select(first(limit - i), load(scores + i), -infinity));
        const float shift = limit > 0 ? largest_of(largest) : 0;
        const float total = exponentiate(scores, limit, seen, shift);
        at_.output<float>(1)[place(head, begin + r)] = shift + std::log(total);
        const Floats share = limit > 0 ? 1 / total : 0;
        const float* const kept = draw_kept(head, begin, r, seen);
        for (Index i = 0; i < seen; i += lanes)
          store(load(scores + i) * (kept != nullptr ? share * load(kept + i) : share), scores + i);
      }
      multiply("NN", rows, width, seen, 1, weights_, row(), v_, width, 0, y_, width);
      output(0, head).write(begin, rows, y_);
    });
  }

  void backward() {
    std::fill_n(dk_, 2 * row() * width, 0.F);
    for_each_block([&](Index head, Index begin, Index rows, Index seen) HWY_ATTR {
      input(3, head).read(begin, rows, y_);
      input(5, head).read(begin, rows, dy_);
      multiply("NT", rows, seen, width, 1, dy_, width, v_, width, 0, d_weights_, row());
      for (Index r = 0; r < rows; ++r) {
        float* const weights = weights_ + (r * row());
        float* const gradients = d_weights_ + (r * row());
        exponentiate(weights, visible(begin + r), seen, at_.input<float>(4)[place(head, begin + r)]);
        Floats products = 0;
        for (Index i = 0; i < width; i += lanes)
          products =
              multiply_add(load(y_ + (r * width) + i, width - i), load(dy_ + (r * width) + i, width - i), products);
        const float expected = sum_of(products);
        const float* const kept = draw_kept(head, begin, r, seen);
        for (Index i = 0; i < seen; i += lanes) {
          const Floats factor = kept != nullptr ? load(kept + i) : 1;
          store(load(weights + i) * ((load(gradients + i) * factor) - expected), gradients + i);
          store(load(weights + i) * factor, weights + i);
        }
      }
      multiply("TN", seen, width, rows, 1, weights_, row(), dy_, width, 1, dv_, width);
      multiply("TN", seen, width, rows, settings_.scale, d_weights_, row(), q_, width, 1, dk_, width);
      multiply("NN", rows, width, seen, settings_.scale, d_weights_, row(), k_, width, 0, y_, width);
      output(0, head).write(begin, rows, y_);
    });
    output(1, group_).write(0, keys, dk_);
    output(2, group_).write(0, keys, dv_);
  }

 private:
  Head<T> input(int i, Index head) const { return {at_.inputs[i], operands_.inputs[i], sample_, head}; }
  Head<T> output(int i, Index head) const { return {at_.outputs[i], operands_.outputs[i], sample_, head}; }
  Index visible(Index query) const { return settings_.visible(query, queries, keys, length_); }
  Index place(Index head, Index query) const { return (((sample_ * heads) + head) * queries) + query; }

  /// Calls `body(head, first query, queries, keys seen)` with the block's queries and scores in place.
  template <class Body>
  void for_each_block(const Body& body) {
    for (Index head = group_ * heads / groups; head < (group_ + 1) * heads / groups; ++head) {
      for (Index begin = 0; begin < queries; begin += block) {
        const Index rows = std::min(block, queries - begin);
        const Index seen = std::max<Index>(visible(begin + rows - 1), 1);
        input(0, head).read(begin, rows, q_);
        multiply("NT", rows, seen, width, settings_.scale, q_, width, k_, width, 0, weights_, row());
        body(head, begin, rows, seen);
      }
    }
  }

  /// Replaces the first `limit` scores with exp(score - shift) and the rest with 0, and returns their sum.
  static float exponentiate(float* scores, Index limit, Index seen, float shift) {
    Floats sum = 0;
    for (Index i = 0; i < seen; i += lanes) {
      const Floats value =
          i < limit ? select(first(limit - i), exp(select(first(limit - i), load(scores + i) - shift, 0)), 0) : 0;
      store(value, scores + i);
      sum = sum + value;
    }
    return sum_of(sum);
  }

  /// What dropout multiplies a row's weights by; null without dropout.
  const float* draw_kept(Index head, Index begin, Index r, Index seen) const {
    if (settings_.dropout == 0) return nullptr;
    const RandomWords words(*at_.input<RandomCounters>(at_.inputs.size() - 1), settings_.random);
    const Index base = place(head, begin + r) * keys;
    const float factor = 1 / (1 - settings_.dropout);
    for (Index i = 0; i < seen; ++i)
      kept_[i] = factor * static_cast<float>(unit_interval(words[base + i]) >= settings_.dropout);
    return kept_;
  }

  const AttentionSettings& settings_;
  const Operands& operands_;
  const Addresses& at_;
  Index sample_;
  Index group_;
  Index length_;
  float *k_, *v_, *dk_, *dv_, *q_, *y_, *dy_, *weights_, *d_weights_, *kept_;
};

template <class T>
Kernel make(const AttentionOp& op, const Operands& operands, Context& context) {
  const Sizes sizes(operands);
  const auto run = [=, &context, settings = op.settings](const Addresses& at) HWY_ATTR {
    Context(1).claim_threads();
    context.parallel(sizes.batch * sizes.groups, sizes.queries * sizes.keys * sizes.width,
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
