// The forward pass of attention on tensor cores, for what cuDNN's does not take: above all, a few queries over a cache.
//
// A warp takes a tile of 16 queries that share their keys, so a group's heads read those once, and it skips the keys
// that none of them sees. Where the tiles are too few to fill the GPU, several warps take turns at a tile's keys, and a
// second kernel merges their results in a fixed order.

#include <bit>
#include <cfloat>

#include "backends/cuda/attention.cuh"
#include "backends/cuda/tensor_cores.cuh"

namespace troupe::cuda {
namespace {

constexpr int tiled_threads = 128;
constexpr int tile_queries = 16;

/// The keys of one turn, which have to fit in registers.
constexpr int keys_a_turn(Index width) { return width <= 64 ? 32 : 16; }

/// How the work is shared out. Turn number t of a tile falls to its split t % splits.
struct Splitting {
  int tiles;                    ///< For each group of each sample.
  int splits;                   ///< A power of two.
  float* results = nullptr;     ///< [batch, heads, queries, splits, width], if there are several splits.
  float* logarithms = nullptr;  ///< Likewise, without the width.
};

/// Over the four lanes that hold a row.
template <class Combine>
__device__ float combine_quad(float value, Combine combine) {
  value = combine(value, __shfl_xor_sync(all_lanes, value, 1));
  return combine(value, __shfl_xor_sync(all_lanes, value, 2));
}

__device__ unsigned rounded_pair(const float (&pair)[2]) {
  const __nv_bfloat162 rounded = __floats2bfloat162_rn(pair[0], pair[1]);
  return reinterpret_cast<const unsigned&>(rounded);
}

/// Element j of two packs of eight, in one word.
__device__ unsigned pair_at(int j, uint4 first, uint4 second) {
  const auto word = [j](uint4 pack) { return j < 2 ? pack.x : j < 4 ? pack.y : j < 6 ? pack.z : pack.w; };
  return __byte_perm(word(first), word(second), j % 2 == 0 ? 0x5410 : 0x7632);
}

/// A lane's part of a tile whose heads are at most `Width` wide: a query in each half, with its running softmax.
template <int Width>
class QueryTile {
 public:
  static constexpr int turn = keys_a_turn(Width);

  __device__ QueryTile(const Problem<BFloat16>& p, int sample, int group, int tile) : p_(p) {
    const int served = p.heads / p.groups;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = (tile * tile_queries) + (8 * half) + quad();
      at_[half] = {sample, row / served, (group * served) + (row % served)};
      const Range seen = exists(half) ? p.visible(at_[half]) : Range{0, 0};
      seen_[half] = {static_cast<int>(seen.begin), static_cast<int>(seen.end)};
      read_terms(p.q, at_[half], exists(half), q_[half]);
    }
    const auto begin = [&](int half) { return seen_[half].y > 0 ? seen_[half].x : INT_MAX; };
    keys = {combine_all<warp>(min(begin(0), begin(1)), [](int a, int b) { return min(a, b); }),
            combine_all<warp>(max(seen_[0].y, seen_[1].y), [](int a, int b) { return max(a, b); })};
  }

  int2 keys;  ///< From the first that any query sees, up to the last.

  /// Takes in a turn's keys. All loads come first, so that they wait for the memory together.
  __device__ void add(int first) {
    const auto key = [&](int i) { return p_.key(at_[0], first + i); };
    const auto wanted = [&](int i) { return first + i >= keys.x && first + i < keys.y; };
    uint4 k[turn / 8][Width / 32];
    uint4 v[turn / 8][2][Width / 64];
#pragma unroll
    for (int n = 0; n < turn / 8; ++n) {
      read_terms(p_.k, key((8 * n) + quad()), wanted((8 * n) + quad()), k[n]);
#pragma unroll
      for (int j = 0; j < 2; ++j) read_columns(key(own_key(n, j)), wanted(own_key(n, j)), v[n][j]);
    }
    Fragment scores[turn / 8];
#pragma unroll
    for (int n = 0; n < turn / 8; ++n) {
#pragma unroll
      for (int i = 0; i < Width / 32; ++i) scores[n].add_product(q_[0][i], q_[1][i], k[n][i]);
    }
    make_weights(0, first, scores);
    make_weights(1, first, scores);
#pragma unroll
    for (int n = 0; n < turn / 8; n += 2) {
      const auto weights = [&](int half) {
        return uint2{rounded_pair(scores[n].at[half]), rounded_pair(scores[n + 1].at[half])};
      };
#pragma unroll
      for (int c = 0; c < Width / 8; ++c) {
        const auto values = [&](int m) { return pair_at(c % 8, v[m][0][c / 8], v[m][1][c / 8]); };
        sums_[c].add_product(weights(0), weights(1), uint2{values(n), values(n + 1)});
      }
    }
  }

  __device__ void finish(int half, const Splitting& splitting, int split) const {
    const float total = combine_quad(totals_[half], Plus());
    if (!exists(half)) return;
    const Index number = (p_.number(at_[half]) * splitting.splits) + split;
    const bool is_final = splitting.splits == 1;
    if (place_in_quad() == 0) (is_final ? p_.logarithms : splitting.logarithms)[number] = largest_[half] + logf(total);
    const float scale = total == 0 ? 0 : 1 / total;
#pragma unroll
    for (int pack = 0; pack < Width / 32; ++pack) {
      const int column = (pack / 2 * 64) + (16 * place_in_quad()) + (pack % 2 * 8);
      if (column >= p_.q.width) continue;
      float values[8];
#pragma unroll
      for (int j = 0; j < 8; ++j) values[j] = sums_[(pack / 2 * 8) + j].at[half][pack % 2] * scale;
      if (is_final) store(values, p_.y.row(at_[half]) + column);
      if (!is_final) store(values, splitting.results + (number * p_.q.width) + column);
    }
  }

 private:
  __device__ bool exists(int half) const { return at_[half].position < p_.queries; }

  /// The key of a turn whose score this lane has in column j of fragment n.
  __device__ static int own_key(int n, int j) { return (8 * n) + (2 * place_in_quad()) + j; }

  /// A quad reads a query or a key.
  __device__ static void read_terms(const Heads<BFloat16>& heads, HeadPlace at, bool wanted, uint4 (&to)[Width / 32]) {
#pragma unroll
    for (int i = 0; i < Width / 32; ++i) {
      const int term = (32 * i) + (8 * place_in_quad());
      to[i] = load_if(wanted && term < heads.width, heads.row(at) + term);
    }
  }

  /// A lane of each quad reads a value. So fragment c of the sums has every eighth of 64 columns, from c % 8.
  __device__ void read_columns(HeadPlace at, bool wanted, uint4 (&to)[Width / 64]) const {
#pragma unroll
    for (int i = 0; i < Width / 64; ++i) {
      const int column = (64 * i) + (8 * quad());
      to[i] = load_if(wanted && column < p_.v.width, p_.v.row(at) + column);
    }
  }

  /// Turns a query's dot products into weights. They and its sums are then divided by exp of its largest score so far.
  __device__ void make_weights(int half, int first, Fragment (&scores)[turn / 8]) {
    float largest = largest_[half];
#pragma unroll
    for (int i = 0; i < turn / 4; ++i) {
      float& score = scores[i / 2].at[half][i % 2];
      const int key = first + own_key(i / 2, i % 2);
      score = key >= seen_[half].x && key < seen_[half].y ? p_.score(score) : -INFINITY;
      largest = fmaxf(largest, score);
    }
    largest = combine_quad(largest, Larger());
    const float keep = __expf(largest_[half] - largest);
    largest_[half] = largest;
    totals_[half] *= keep;
#pragma unroll
    for (int i = 0; i < Width / 4; ++i) sums_[i / 2].at[half][i % 2] *= keep;
#pragma unroll
    for (int i = 0; i < turn / 4; ++i) {
      float& score = scores[i / 2].at[half][i % 2];
      totals_[half] += score = __expf(score - largest);
    }
  }

  const Problem<BFloat16>& p_;
  HeadPlace at_[2];
  int2 seen_[2];
  uint4 q_[2][Width / 32];
  float largest_[2]{-FLT_MAX, -FLT_MAX};
  float totals_[2]{};  ///< Of this lane's keys.
  Fragment sums_[Width / 8];
};

/// Neighbouring warps take neighbouring tiles, which find each other's keys in the L1 cache.
template <int Width>
__global__ void __launch_bounds__(tiled_threads, 1) attend_in_tiles(Problem<BFloat16> p, Splitting splitting) {
  const auto [tiles, splits, results, logarithms] = splitting;
  const auto index = static_cast<int>(thread_index() / warp);
  const int split = index / tiles % splits;
  const int group = index / tiles / splits;
  if (group >= p.batch * p.groups) return;
  await_earlier_kernels();
  QueryTile<Width> tile(p, group / p.groups, group % p.groups, index % tiles);
  constexpr int turn = QueryTile<Width>::turn;
  const int first = tile.keys.y > 0 ? tile.keys.x / turn : 0;
  const int own = first + ((split + splits - (first % splits)) % splits);
  if (splits > 1 && own * turn >= tile.keys.y) return;
  for (int key = own * turn; key < tile.keys.y; key += splits * turn) tile.add(key);
  tile.finish(0, splitting, split);
  tile.finish(1, splitting, split);
}

/// A block for each query, with a thread for each column. It reads only the splits that had some of the query's keys.
__global__ void merge_splits(Problem<BFloat16> p, Splitting splitting) {
  const auto number = static_cast<int>(blockIdx.x);
  const HeadPlace at{number / p.queries / p.heads, number % p.queries, number / p.queries % p.heads};
  await_earlier_kernels();
  const Range seen = p.visible(at);
  const int turn = keys_a_turn(p.q.width);
  const int first = static_cast<int>(seen.begin) / turn;
  const int count = min(splitting.splits, ((static_cast<int>(seen.end) + turn - 1) / turn) - first);
  float largest = -FLT_MAX;
  float total = 0;
  float sum = 0;
  constexpr int together = 16;  // Loads that wait for the memory at once.
  for (int done = 0; done < count; done += together) {
    float logarithms[together];
    float results[together];
    const float before = largest;
#pragma unroll
    for (int i = 0; i < together; ++i) {
      const Index part = (Index{number} * splitting.splits) + ((first + done + i) & (splitting.splits - 1));
      logarithms[i] = done + i < count ? splitting.logarithms[part] : -INFINITY;
      results[i] = done + i < count ? splitting.results[(part * p.q.width) + threadIdx.x] : 0;
      largest = fmaxf(largest, logarithms[i]);
    }
    total *= __expf(before - largest);
    sum *= __expf(before - largest);
#pragma unroll
    for (int i = 0; i < together; ++i) {
      total += __expf(logarithms[i] - largest);
      sum += __expf(logarithms[i] - largest) * results[i];
    }
  }
  p.y.row(at)[threadIdx.x] = static_cast<BFloat16>(total == 0 ? 0 : sum / total);
  if (threadIdx.x == 0) p.logarithms[number] = largest + logf(total);
}

}  // namespace

Kernel tiled_attention(const AttentionOp& op, const Operands& operands, Context& context) {
  const Shape& q = operands.inputs[0].shape;
  const Shape& k = operands.inputs[1].shape;
  const Index width = q[3];
  const Index queries = q[0] * q[1] * q[2];
  const Index tiles = divide_up(q[1] * q[2] / k[2], tile_queries);
  const Index all_tiles = q[0] * k[2] * tiles;
  // One query a sample only waits for memory, which fewer warps keep busy, and then there is less to merge.
  const Index warps = Index{q[1] == 1 ? 4 : 8} * context.properties().multiProcessorCount;
  const auto splits = static_cast<int>(std::min(std::bit_floor<std::size_t>(std::max<Index>(1, warps / all_tiles)),
                                                std::bit_ceil<std::size_t>(divide_up(k[1], keys_a_turn(width)))));
  const auto kernel = width <= 64 ? attend_in_tiles<64> : width <= 128 ? attend_in_tiles<128> : attend_in_tiles<256>;
  const auto run = [=, &context, settings = op.settings](const Addresses& at) {
    Problem<BFloat16> p = problem_of<BFloat16>(settings, operands, at);
    p.y = {at.outputs[0], operands.outputs[0]};
    p.logarithms = at.output<float>(1);
    auto* const scratch = static_cast<float*>(at.scratch);
    const Splitting splitting{static_cast<int>(tiles), splits, scratch, scratch + (queries * splits * width)};
    launch_early(context, kernel, divide_up(all_tiles * splits * warp, tiled_threads), tiled_threads, p, splitting);
    if (splits > 1) launch_early(context, merge_splits, queries, width, p, splitting);
  };
  return {run, splits > 1 ? queries * splits * (width + 1) * sizeof(float) : 0};
}

}  // namespace troupe::cuda
