// AMX multiplies only bf16, but sixteen times as fast as AVX-512 does f32. An f32 is exactly the sum of three bf16,
// each 2^-8 of the one before. Of the nine products of two such sums, three lie below f32's own rounding, so six give a
// product as precise as any other in f32 (Henry et al., 2019). An infinite factor gives NaN.

#include "backends/cpu/split_product.hpp"

#ifdef __x86_64__

#include <immintrin.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

#include "backends/cpu/onednn.hpp"
#include "backends/cpu/work_stealing.hpp"

#define TROUPE_WITH_AMX gnu::target("avx512f,avx512bw,avx512vl,amx-tile,amx-bf16")

namespace troupe::cpu {
namespace amx {
namespace {

using Index = std::int64_t;
using Line = float __attribute__((vector_size(64)));
using Words = std::uint32_t __attribute__((vector_size(64)));

constexpr Index side = 16;         ///< A tile has so many lines of so many f32, or of so many pairs of bf16.
constexpr Index panel = 2 * side;  ///< The rows, and the columns, whose sums the tile registers hold.
constexpr Index step = 2 * side;   ///< Along the summed dimension, element i is paired with element i + side.

constexpr Index depth = 256;    ///< A block of b is so deep,
constexpr Index breadth = 512;  ///< and so broad. Split, it stays in the second cache.

using Part = Words[2][side];  ///< A tile for each half of a panel.

/// A panel's share of one step.
struct Step {
  Part parts[3];
};
using Panel = std::array<Step, depth / step>;

/// The rows of a, or the columns of b.
struct Factor {
  const float* first;
  Index lines, length;
  Index line_stride, element_stride;

  const float* at(Index line, Index element) const { return first + (line * line_stride) + (element * element_stride); }
};

/// Four perfect shuffles.
[[TROUPE_WITH_AMX, gnu::always_inline]] inline void transpose(Line (&square)[side]) {
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
    Line mixed[side];
#pragma GCC unroll 8
    for (Index i = 0; i < side / 2; ++i) {
      const Line x = square[i];
      const Line y = square[i + (side / 2)];
      mixed[2 * i] = __builtin_shufflevector(x, y, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
      mixed[(2 * i) + 1] = __builtin_shufflevector(x, y, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    }
#pragma GCC unroll 16
    for (Index i = 0; i < side; ++i) square[i] = mixed[i];
  }
}

/// The square that begins there, with zeros beyond the factor. Its lines are the factor's, or else run across those.
[[TROUPE_WITH_AMX, gnu::always_inline]] inline void read_square(const Factor& factor, Index line, Index element,
                                                                bool across, Line (&square)[side]) {
  const bool lies_across = factor.element_stride != 1;
  const Index stride = lies_across ? factor.element_stride : factor.line_stride;
  const Index lines = std::clamp<Index>(factor.lines - line, 0, side);
  const Index elements = std::clamp<Index>(factor.length - element, 0, side);
  const Index count = lies_across ? elements : lines;
  const auto mask = static_cast<__mmask16>((1U << (lies_across ? lines : elements)) - 1);
#pragma GCC unroll 16
  for (Index i = 0; i < side; ++i)
    square[i] = _mm512_maskz_loadu_ps(i < count ? mask : 0, factor.at(line, element) + (i * stride));
  if (lies_across != across) transpose(square);
}

/// Takes the nearest bf16 out of each value, and returns it in the upper half of a word.
[[TROUPE_WITH_AMX, gnu::always_inline]] inline Words take_part(Line& rest) {
  const Words part = (reinterpret_cast<Words>(rest) + 0x8000U) & 0xFFFF0000U;
  rest -= reinterpret_cast<Line>(part);
  return part;
}

/// AMX takes a's tiles by rows, and b's across its columns.
[[TROUPE_WITH_AMX]] void split(const Factor& factor, Index line, Index element, bool across, Step& to) {
  for (Index half = 0; half < 2; ++half) {
    Line lower[side];
    Line upper[side];
    read_square(factor, line + (half * side), element, across, lower);
    read_square(factor, line + (half * side), element + side, across, upper);
#pragma GCC unroll 16
    for (Index i = 0; i < side; ++i) {
      to.parts[0][half][i] = (take_part(lower[i]) >> 16) | take_part(upper[i]);
      to.parts[1][half][i] = (take_part(lower[i]) >> 16) | take_part(upper[i]);
      // What is left is a bf16 already. Rounding it could turn a NaN into 0.
      to.parts[2][half][i] =
          (reinterpret_cast<Words>(lower[i]) >> 16) | (reinterpret_cast<Words>(upper[i]) & 0xFFFF0000U);
    }
  }
}

// Registers 0 to 3 hold the sums. The halves of a part of a, and of b, are in two more each.
constexpr int of_a = 4;
constexpr int of_b = 6;

[[TROUPE_WITH_AMX]] void configure_tiles() {
  struct {
    std::uint8_t palette = 1;
    std::uint8_t reserved[15]{};
    std::uint16_t bytes[16]{64, 64, 64, 64, 64, 64, 64, 64};
    std::uint8_t lines[16]{side, side, side, side, side, side, side, side};
  } static constexpr configuration;
  _tile_loadconfig(&configuration);
}

// While the other thread of its core is busy, a tile instruction that closely follows another is slow. The no-ops
// between them save more than a third of the time then, and cost nothing otherwise.

template <int Tile>
[[gnu::always_inline]] inline void load(const Words (&tile)[side]) {
  asm volatile("tileloadd (%1,%2,1), %%tmm%c0\n.fill 12, 1, 0x90" ::"i"(Tile), "r"(tile), "r"(Index{sizeof(Words)}));
}

template <int Sum>
[[gnu::always_inline]] inline void add_product() {
  asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0\n.fill 24, 1, 0x90" ::"i"(Sum), "i"(of_a + (Sum / 2)),
               "i"(of_b + (Sum % 2)));
}

/// Adds to all four sums, with a new part on one side, whose first half is there already. Each load is one product
/// ahead of its use, so this also loads the first half of the next part, if there is one.
template <int Changed, int NextChanged = Changed>
[[gnu::always_inline]] inline void add_with(const Part& part, const Part* next) {
  add_product<0>();
  load<Changed + 1>(part[1]);
  add_product<Changed == of_a ? 1 : 2>();
  add_product<Changed == of_a ? 2 : 1>();
  if (next != nullptr) load<NextChanged>((*next)[0]);
  add_product<3>();
}

/// The six products, in an order in which only one side changes from each to the next.
[[gnu::always_inline]] inline void add_step(const Step& a, const Step& b) {
  load<of_b>(b.parts[0][0]);
  load<of_a>(a.parts[2][0]);
  load<of_b + 1>(b.parts[0][1]);
  add_with<of_a>(a.parts[2], &a.parts[0]);
  add_with<of_a>(a.parts[0], &a.parts[1]);
  add_with<of_a, of_b>(a.parts[1], &b.parts[1]);
  add_with<of_b, of_a>(b.parts[1], &a.parts[0]);
  add_with<of_a, of_b>(a.parts[0], &b.parts[2]);
  add_with<of_b>(b.parts[2], nullptr);
}

/// Whole panels, but for the last.
Range share_of(Index all, Index part, Index parts) {
  const Index panels = divide_up(all, panel);
  return {std::min(all, panels * part / parts * panel), std::min(all, panels * (part + 1) / parts * panel)};
}

/// The part of the result with which a thread begins. It makes a pass over its panels of a for each block of b: down
/// the summed dimension, and then on to the next columns.
struct Rectangle {
  Range rows, columns;

  Index blocks() const { return divide_up(columns.size(), breadth); }

  Range block(Index n) const {
    const Range within = share_of(columns.size(), n, blocks());
    return {columns.begin + within.begin, columns.begin + within.end};
  }
};

struct Product {
  Factor a, b;
  const float* bias;    ///< May be null.
  const float* addend;  ///< May be null. It is dense.
  float* result;
  Index result_stride;

  /// Takes tasks until there are none. `room` has a panel for a, and then those of a block of b.
  [[TROUPE_WITH_AMX]] void compute(std::span<const Rectangle> rectangles, WorkStealing& tasks, Index own,
                                   Panel* room) const {
    configure_tiles();
    WorkStealing::Task last{.list = -1};
    tasks.work(own, [&](const WorkStealing::Task& task) {
      const Index slabs = divide_up(a.length, depth);
      const Range block = rectangles[task.list].block(task.pass / slabs);
      const Index begin = task.pass % slabs * depth;
      const Index row = rectangles[task.list].rows.begin + (task.item * panel);
      const Index steps = divide_up(std::min(depth, a.length - begin), step);
      if (task.list != last.list || task.pass != last.pass) split_block(block, begin, steps, room + 1);
      last = task;
      for (Index i = 0; i < steps; ++i) split(a, row, begin + (i * step), false, (*room)[i]);
      multiply_panel(row, block, begin, steps, room);
    });
    _tile_release();
  }

  /// In the order in which b lies.
  [[TROUPE_WITH_AMX]] void split_block(Range block, Index begin, Index steps, Panel* to) const {
    const Index panels = divide_up(block.size(), panel);
    for (Index n = 0; n < panels * steps; ++n) {
      const Index which = b.element_stride == 1 ? n / steps : n % panels;
      const Index i = b.element_stride == 1 ? n % steps : n / panels;
      split(b, block.begin + (which * panel), begin + (i * step), true, to[which][i]);
    }
  }

  /// The nth cache line of a panel.
  void prefetch_a(Index row, Index begin, Index n) const {
    constexpr Index a_row = depth / side;
    __builtin_prefetch(a.element_stride == 1 ? a.at(row + (n / a_row), begin + (n % a_row * side))
                                             : a.at(row + (n % 2 * side), begin + (n / 2)),
                       0, 2);
  }

  void prefetch_result(Index row, Index column) const {
    __builtin_prefetch(result + (row * result_stride) + column, 0, 2);
    __builtin_prefetch(result + (row * result_stride) + column + side, 0, 2);
  }

  /// While the tiles work, the next panel of a and their own results come into the second cache.
  [[TROUPE_WITH_AMX]] void multiply_panel(Index row, Range block, Index begin, Index steps, const Panel* room) const {
    constexpr Index lines_of_panel = panel * depth / side;
    constexpr Index rows_a_step = panel * step / depth;
    const Index ahead = divide_up(lines_of_panel, divide_up(block.size(), panel) * steps);
    const Panel* panel_of_b = room + 1;
    for (Index column = block.begin, fetched = 0; column < block.end; column += panel, ++panel_of_b) {
      std::atomic_signal_fence(std::memory_order_seq_cst);  // GCC does not know that tiles touch memory.
      _tile_zero(0);
      _tile_zero(1);
      _tile_zero(2);
      _tile_zero(3);
      for (Index i = 0; i < steps; ++i) {
        add_step((*room)[i], (*panel_of_b)[i]);
        for (const Index end = std::min(fetched + ahead, lines_of_panel); fetched < end; ++fetched)
          prefetch_a(row + panel, begin, fetched);
        for (Index r = i * rows_a_step; r < (i + 1) * rows_a_step; ++r) prefetch_result(row + r, column);
      }
      Line sums[panel][2];
      _tile_stored(0, &sums[0][0], sizeof sums[0]);
      _tile_stored(1, &sums[0][1], sizeof sums[0]);
      _tile_stored(2, &sums[side][0], sizeof sums[0]);
      _tile_stored(3, &sums[side][1], sizeof sums[0]);
      std::atomic_signal_fence(std::memory_order_seq_cst);
      write(sums, row, column, begin == 0);
    }
  }

  [[TROUPE_WITH_AMX]] void write(const Line (&sums)[panel][2], Index row, Index column, bool is_first) const {
    const float* const before = is_first ? addend : result;
    const Index stride = is_first ? b.lines : result_stride;
    for (Index half = 0; half < 2; ++half, column += side) {
      const auto mask = static_cast<__mmask16>((1U << std::clamp<Index>(b.lines - column, 0, side)) - 1);
      const Line biases =
          is_first && bias != nullptr ? _mm512_maskz_loadu_ps(mask, bias + column) : _mm512_setzero_ps();
      for (Index i = 0; i < std::min(panel, a.lines - row); ++i) {
        Line sum = sums[i][half] + biases;
        if (before != nullptr) sum += _mm512_maskz_loadu_ps(mask, before + ((row + i) * stride) + column);
        _mm512_mask_storeu_ps(result + ((row + i) * result_stride) + column, mask, sum);
      }
    }
  }
};

/// Into how many parts the threads cut the rows. Each splits its own rows and columns, so squares cost the least.
Index parts_down(Index rows, Index columns, Index threads) {
  const auto cost = [&](Index down) {
    const Index height = divide_up(divide_up(rows, panel), down) * panel;
    const Index width = divide_up(divide_up(columns, panel), threads / down) * panel;
    return (height * width) + (64 * (width + (height * divide_up(width, breadth))));
  };
  Index best = 1;
  for (Index down = 2; down <= threads; ++down) best = cost(down) <= cost(best) ? down : best;
  return best;
}

std::vector<Rectangle> rectangles_of(Index rows, Index columns, Index threads) {
  const Index down = parts_down(rows, columns, threads);
  const Index across = threads / down;
  std::vector<Rectangle> all;
  all.reserve(down * across);
  for (Index i = 0; i < down * across; ++i)
    all.push_back({share_of(rows, i % down, down), share_of(columns, i / down, across)});
  return all;
}

}  // namespace
}  // namespace amx

std::optional<Kernel> split_product(const Matmul& op, const Operands& operands, Context& context) {
  using namespace amx;
  // Smaller ones measure no faster than oneDNN's. The threads have no say, since they must change no byte.
  constexpr std::int64_t narrowest = 128;
  constexpr std::int64_t fewest_terms = 1 << 25;
  const View& a = operands.inputs[0];
  const View& b = operands.inputs[1];
  if (a.dtype != DType::f32 || a.rank() != 2 || operands.outputs[0].strides[1] != 1 ||
      std::min({a.shape[0], a.shape[1], b.shape[1]}) < narrowest || a.size() * b.shape[1] < fewest_terms ||
      !uses(dnnl_cpu_isa_avx512_core_amx)) {
    return std::nullopt;
  }
  constexpr std::size_t panels = 1 + (breadth / panel);
  const std::vector<Rectangle> rectangles = rectangles_of(a.shape[0], b.shape[1], context.threads());
  // A thread takes twice as long while the other thread of its core is busy, so even shares would end unevenly.
  const auto tasks = std::make_shared<WorkStealing>();
  for (const Rectangle& rectangle : rectangles)
    tasks->add_list(rectangle.blocks() * divide_up(a.shape[1], depth), divide_up(rectangle.rows.size(), panel));
  const auto run = [=, &context, stride = operands.outputs[0].strides[0]](const Addresses& at) {
    const Product product{{at.input<float>(0), a.shape[0], a.shape[1], a.strides[0], a.strides[1]},
                          {at.input<float>(1), b.shape[1], b.shape[0], b.strides[1], b.strides[0]},
                          op.bias ? at.input<float>(2) : nullptr,
                          op.addend ? at.input<float>(at.inputs.size() - 1) : nullptr,
                          at.output<float>(0),
                          stride};
    tasks->rewind();
    // If there are fewer shares than lists, the lists that nobody begins are stolen whole.
    context.parallel(context.threads(), a.size() + b.size(), [&](std::int64_t own, std::int64_t /*end*/) {
      product.compute(rectangles, *tasks, own, static_cast<Panel*>(at.scratch) + (Context::share() * panels));
    });
  };
  return Kernel{run, context.threads() * panels * sizeof(Panel)};
}

}  // namespace troupe::cpu

#else

std::optional<troupe::cpu::Kernel> troupe::cpu::split_product(const Matmul& /*op*/, const Operands& /*operands*/,
                                                              Context& /*context*/) {
  return std::nullopt;
}

#endif
