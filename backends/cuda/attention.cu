// Attention for what the faster kernels do not take: f32, odd widths, and the gradient of capped scores. A warp takes
// one query (or one key, for the gradients of keys and values) and streams past the others, so no score is ever stored
// and every sum has a fixed order. It is simple rather than fast.

#include <cfloat>
#include <tuple>

#include "backends/cuda/attention.cuh"

namespace troupe::cuda {
namespace {

constexpr int attention_threads = 128;

/// The sums of a softmax over some keys, all divided by exp(largest).
struct Softmax {
  float largest = -FLT_MAX;
  float total = 0;
  Vector sum;

  /// Takes in sums that are divided by exp(other). `kept` acts on the values alone.
  __device__ void add(float other, float its_total, const Vector& its_sum, float kept = 1) {
    const float shift = fmaxf(largest, other);
    const float keep = expf(largest - shift);
    const float weight = expf(other - shift);
    sum.add(weight * kept, its_sum, keep);
    total = (total * keep) + (weight * its_total);
    largest = shift;
  }
};

template <class T>
__device__ Softmax stream_keys(const Problem<T>& p, HeadPlace at, Range keys, int step) {
  const Vector q = p.q.read(at);
  Softmax softmax;
#pragma unroll 4
  for (auto j = static_cast<int>(keys.begin); j < keys.end; j += step) {
    const Vector v = p.v.read(p.key(at, j));
    softmax.add(p.score(q, p.k.read(p.key(at, j))), 1, v, p.kept(at, j));
  }
  return softmax;
}

template <class T>
__device__ void finish(const Problem<T>& p, HeadPlace at, const Softmax& softmax) {
  p.y.write(at, softmax.sum, softmax.total == 0 ? 0 : 1 / softmax.total);
  if (threadIdx.x % warp == 0) p.logarithms[p.number(at)] = softmax.largest + logf(softmax.total);
}

template <class T>
__global__ void attend(Problem<T> p) {
  if (HeadPlace at{}; p.find(p.heads, p.queries, at)) finish(p, at, stream_keys(p, at, p.visible(at), 1));
}

constexpr int sharing_warps = 16;

/// The same for the few queries of generation, which would leave a GPU idle. A block's warps share out a query's keys.
template <class T>
__global__ void __launch_bounds__(sharing_warps* warp) attend_together(Problem<T> p) {
  __shared__ float largests[sharing_warps];
  __shared__ float totals[sharing_warps];
  __shared__ float sums[sharing_warps][most_per_lane][warp];
  const HeadPlace at{static_cast<int>(blockIdx.x / p.heads), 0, static_cast<int>(blockIdx.x % p.heads)};
  const auto share = static_cast<int>(threadIdx.x / warp);
  const unsigned lane = threadIdx.x % warp;
  const Range seen = p.visible(at);
  const Softmax own = stream_keys(p, at, {seen.begin + share, seen.end}, sharing_warps);
  if (lane == 0) largests[share] = own.largest, totals[share] = own.total;
  for (int i = 0; i < most_per_lane; ++i) sums[share][i][lane] = own.sum.at[i];
  __syncthreads();
  if (share > 0) return;
  Softmax all;
  for (int other = 0; other < sharing_warps; ++other) {
    Vector sum;
    for (int i = 0; i < most_per_lane; ++i) sum.at[i] = sums[other][i][lane];
    all.add(largests[other], totals[other], sum);
  }
  finish(p, at, all);
}

/// One query's part in the backward pass.
template <class T>
struct Query {
  HeadPlace at;
  Vector q, dy;
  float expected;

  __device__ Query(const Problem<T>& p, HeadPlace at)
      : at(at), q(p.q.read(at)), dy(p.dy.read(at)), expected(dy.dot(p.y.read(at))) {}

  /// A key's weight after dropout, and the gradient of its score.
  __device__ float2 meet(const Problem<T>& p, int position, const Vector& k, const Vector& v) const {
    const float score = p.score(q, k);
    const float weight = expf(score - p.logarithms[p.number(at)]);
    const float kept = p.kept(at, position);
    const float slope = p.settings.cap > 0 ? 1 - (score * score / (p.settings.cap * p.settings.cap)) : 1;
    return {weight * kept, weight * ((dy.dot(v) * kept) - expected) * slope};
  }
};

template <class T>
__global__ void query_gradients(Problem<T> p) {
  HeadPlace at{};
  if (!p.find(p.heads, p.queries, at)) return;
  const Query<T> query(p, at);
  Vector dq;
  const Range seen = p.visible(at);
  for (auto j = static_cast<int>(seen.begin); j < seen.end; ++j) {
    const Vector k = p.k.read(p.key(at, j));
    dq.add(query.meet(p, j, k, p.v.read(p.key(at, j))).y, k);
  }
  p.dq.write(at, dq, p.settings.scale);
}

template <class T>
__global__ void key_gradients(Problem<T> p) {
  HeadPlace at{};
  if (!p.find(p.groups, p.keys, at)) return;
  const Vector k = p.k.read(at);
  const Vector v = p.v.read(at);
  Vector dk;
  Vector dv;
  for (int i = 0, served = p.heads / p.groups; i < served * p.queries; ++i) {
    const HeadPlace from{at.sample, i % p.queries, (at.head * served) + (i / p.queries)};
    if (const Range seen = p.visible(from); at.position < seen.begin || at.position >= seen.end) continue;
    const Query<T> query(p, from);
    const auto [weight, d_score] = query.meet(p, at.position, k, v);
    dv.add(weight, query.dy);
    dk.add(d_score, query.q);
  }
  p.dk.write(at, dk, p.settings.scale);
  p.dv.write(at, dv, 1);
}

template <class T>
Kernel plain_attention(const AttentionOp& op, const Operands& operands, Context& context) {
  return {[=, &context, settings = op.settings](const Addresses& at) {
    const auto in = [&](int i) { return Heads<T>(at.inputs[i], operands.inputs[i]); };
    const auto out = [&](int i) { return Heads<T>(at.outputs[i], operands.outputs[i]); };
    Problem<T> p = problem_of<T>(settings, operands, at);
    const auto blocks = [&](Index heads, Index positions) {
      return divide_up(p.batch * heads * positions * warp, attention_threads);
    };
    if (at.outputs.size() == 2) {
      p.y = out(0);
      p.logarithms = at.output<float>(1);
      if (p.queries == 1) return launch(context, attend_together<T>, Index{p.batch} * p.heads, sharing_warps * warp, p);
      return launch(context, attend<T>, blocks(p.heads, p.queries), attention_threads, p);
    }
    std::tie(p.y, p.dy, p.dq, p.dk, p.dv) = std::tuple(in(3), in(5), out(0), out(1), out(2));
    p.logarithms = static_cast<float*>(at.inputs[4]);
    launch(context, query_gradients<T>, blocks(p.heads, p.queries), attention_threads, p);
    launch(context, key_gradients<T>, blocks(p.groups, p.keys), attention_threads, p);
  }};
}

/// On Blackwell, cuDNN has a deterministic backward pass only from 9.18 on, and only without dropout.
bool cudnn_is_exact_enough(const AttentionSettings& settings, const Context& context) {
  if (!context.deterministic() || context.properties().major != 10) return true;
  return cudnnGetVersion() >= 91800 && settings.dropout == 0;
}

/// Both directions choose alike, as they must: cuDNN draws its own dropout masks.
Kernel make_attention(const AttentionOp& op, const Operands& operands, Context& context) {
  const View& q = operands.inputs[0];
  if (q.dtype == DType::f32) return plain_attention<float>(op, operands, context);
  const Index keys = operands.inputs[1].shape[1];
  const bool fused =
      q.shape[3] % 8 == 0 && q.shape[3] <= 128 && q.shape[1] > 1 && keys > 1 && op.settings.cap == 0 &&
      (op.settings.limits != AttentionSettings::Limits::spans || (q.shape[1] == keys && keys % 8 == 0)) &&
      (!op.settings.causal || q.shape[1] == keys) && cudnn_is_exact_enough(op.settings, context);
  if (fused) return fused_attention(op, operands, context);
  const bool tiled = operands.outputs.size() == 2 && q.shape[3] % 8 == 0 && op.settings.dropout == 0;
  return tiled ? tiled_attention(op, operands, context) : plain_attention<BFloat16>(op, operands, context);
}

__global__ void fill_extras(AttentionSettings settings, const int* lengths, const RandomCounters* counters, int batch,
                            int queries, int keys, FusedExtras* extras) {
  const Index sample = thread_index();
  if (sample == 0 && settings.dropout > 0) *extras = {RandomWords(*counters, settings.random)[0], 0};
  if (sample >= batch) return;
  auto* const counts = reinterpret_cast<int*>(extras + 1);
  counts[sample] = queries;
  counts[FusedExtras::spacing(batch) + sample] = settings.padded() ? max(1, min(lengths[sample], keys)) : keys;
}

/// A block for each query of each sample.
__global__ void fill_mask(AttentionSettings settings, const int* spans, int queries, int keys, BFloat16* mask) {
  const Range seen = settings.visible(blockIdx.x / queries, blockIdx.x % queries, queries, keys, spans);
  for (Index key = threadIdx.x; key < keys; key += attention_threads)
    mask[(Index{blockIdx.x} * keys) + key] = static_cast<BFloat16>(key >= seen.begin && key < seen.end ? 0 : -INFINITY);
}

/// A block for each sample.
__global__ void clear_if_empty(const int* lengths, Heads<BFloat16> result, int positions, int heads) {
  const int sample = static_cast<int>(blockIdx.x);
  if (lengths[sample] > 0) return;
  for (int i = static_cast<int>(threadIdx.x / warp); i < positions * heads; i += attention_threads / warp)
    result.write({sample, i / heads, i % heads}, {}, 0);
}

}  // namespace

void prepare_extras(const Context& context, const AttentionSettings& settings, const Operands& operands,
                    const Addresses& at) {
  const Shape& q = operands.inputs[0].shape;
  launch(context, fill_extras, divide_up(q[0], attention_threads), attention_threads, settings,
         at.input<int>(at.inputs.size() - 2), at.input<RandomCounters>(at.inputs.size() - 1), static_cast<int>(q[0]),
         static_cast<int>(q[1]), static_cast<int>(operands.inputs[1].shape[1]), static_cast<FusedExtras*>(at.scratch));
}

void prepare_mask(const Context& context, const AttentionSettings& settings, const Operands& operands,
                  const Addresses& at, void* mask) {
  const Shape& q = operands.inputs[0].shape;
  launch(context, fill_mask, q[0] * q[1], attention_threads, settings, at.input<int>(at.inputs.size() - 2),
         static_cast<int>(q[1]), static_cast<int>(operands.inputs[1].shape[1]), static_cast<BFloat16*>(mask));
}

void clear_empty_samples(const Context& context, const Operands& operands, const Addresses& at) {
  for (std::size_t i = 0; i < at.outputs.size(); ++i) {
    const View& view = operands.outputs[i];
    if (view.rank() != 4) continue;
    launch(context, clear_if_empty, view.shape[0], attention_threads, at.input<int>(at.inputs.size() - 2),
           {at.outputs[i], view}, static_cast<int>(view.shape[1]), static_cast<int>(view.shape[2]));
  }
}

Kernel attention(const Attention& op, const Operands& operands, Context& context) {
  return make_attention(op, operands, context);
}

Kernel attention_gradient(const AttentionGradient& op, const Operands& operands, Context& context) {
  return make_attention(op, operands, context);
}

}  // namespace troupe::cuda
