// Winograd's convolution F(2 x 2, 3 x 3), after Lavin and Gray (2016), which oneDNN lacks on x86-64. A tile of 2 x 2
// results takes 16 products for each pair of channels, not 36:
//
//     y = A'[(G weight G') * (B' x B)]A
//
// Over the channels, each of the 16 is a matrix product. Tiles go in blocks that stay in a core's cache from the first
// transform to the last.

#include "backends/cpu/winograd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/winograd.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/small_product-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

constexpr Index points = 16;
constexpr Index block = 24;  ///< Tiles.

template <class V, std::size_t N>
using Line = std::array<V, N>;

// Each matrix as its product with a column. The weight's gradient takes the transposes of A' and G.

HWY_INLINE Line<Floats, 4> b_transposed(const Line<Floats, 4>& v) {
  return {v[0] - v[2], v[1] + v[2], v[2] - v[1], v[1] - v[3]};
}
HWY_INLINE Line<Floats, 2> a_transposed(const Line<Floats, 4>& v) { return {v[0] + v[1] + v[2], v[1] - v[2] - v[3]}; }
HWY_INLINE Line<Floats, 4> a(const Line<Floats, 2>& v) { return {v[0], v[0] + v[1], v[0] - v[1], -v[1]}; }
HWY_INLINE Line<float, 4> g(const Line<float, 3>& v) {
  return {v[0], (v[0] + v[2] + v[1]) / 2, (v[0] + v[2] - v[1]) / 2, v[2]};
}
HWY_INLINE Line<Floats, 3> g_transposed(const Line<Floats, 4>& v) {
  const Floats mean = (v[1] + v[2]) * 0.5F;
  return {v[0] + mean, (v[1] - v[2]) * 0.5F, mean + v[3]};
}

/// Applies a matrix to the columns of a square and then to its rows. `read(i)` and `write(i, value)` count row by row.
template <auto matrix, std::size_t From, class Read, class Write>
HWY_INLINE void transform(const Read& read, const Write& write) {
  using Input = Line<decltype(read(0)), From>;
  using Output = decltype(matrix(Input()));
  constexpr std::size_t to = std::tuple_size_v<Output>;
  std::array<Output, From> columns;
  Input line;
  HWY_UNROLL(4)
  for (std::size_t column = 0; column < From; ++column) {
    HWY_UNROLL(4)
    for (std::size_t row = 0; row < From; ++row) line[row] = read((row * From) + column);
    columns[column] = matrix(line);
  }
  HWY_UNROLL(4)
  for (std::size_t row = 0; row < to; ++row) {
    HWY_UNROLL(4)
    for (std::size_t column = 0; column < From; ++column) line[column] = columns[column][row];
    const Output result = matrix(line);
    HWY_UNROLL(4)
    for (std::size_t column = 0; column < to; ++column) write((row * to) + column, result[column]);
  }
}

/// A matrix for each of the 16 points.
struct Planes {
  float* first;
  Index rows, stride;

  // An odd number of vectors a row, and one between planes, spread a column and a tile over all sets of the cache.
  static Index stride_for(Index columns) { return (divide_up(columns, lanes) | 1) * lanes; }
  static Index plane(Index rows, Index stride) { return (rows * stride) + lanes; }
  static Index size(Index rows, Index columns) { return points * plane(rows, stride_for(columns)); }

  /// Takes its room from `free`, which moves on.
  Planes(float*& free, Index rows, Index columns)
      : first(std::exchange(free, free + size(rows, columns))), rows(rows), stride(stride_for(columns)) {}

  Matrix operator[](Index point) const { return {first + (point * plane(rows, stride)), stride}; }
};

/// An operand [images, height, width, channels], under a grid of tiles.
struct Images {
  Index count, height, width, channels;
  Index padding_above, padding_left;
  Index down, across;  ///< Tiles.

  Images(const View& view, const View& tiled, const Shape& padding)
      : count(view.shape[0]),
        height(view.shape[1]),
        width(view.shape[2]),
        channels(view.shape[3]),
        padding_above(padding[0]),
        padding_left(padding[1]),
        down(divide_up(tiled.shape[1], 2)),
        across(divide_up(tiled.shape[2], 2)) {}

  Index tiles() const { return count * down * across; }

  /// The pixels of the square that begins at a tile; null outside the image.
  template <Index Side, class T>
  HWY_INLINE std::array<T*, Side * Side> square(T* first, Index tile) const {
    const Index image = tile / (down * across);
    const Index top = (tile / across % down * 2) - padding_above;
    const Index left = (tile % across * 2) - padding_left;
    std::array<T*, Side * Side> pixels;
    HWY_UNROLL(16)
    for (Index i = 0; i < Side * Side; ++i) {
      const Index row = top + (i / Side);
      const Index column = left + (i % Side);
      const bool inside = row >= 0 && row < height && column >= 0 && column < width;
      pixels[i] = inside ? first + (((((image * height) + row) * width) + column) * channels) : nullptr;
    }
    return pixels;
  }

  /// Transforms some tiles' squares, each into a row of the planes.
  template <auto matrix, Index Side>
  void read(const float* first, Index begin, Index tiles, Planes to) const {
    for (Index row = 0; row < tiles; ++row) {
      const auto pixels = square<Side>(first, begin + row);
      for (Index c = 0, rest = channels; rest > 0; c += lanes, rest -= lanes) {
        transform<matrix, Side>([&](Index i) HWY_ATTR { return pixels[i] ? load(pixels[i] + c, rest) : 0; },
                                [&](Index point, Floats value) HWY_ATTR { store(value, to[point][row] + c); });
      }
    }
  }

  void write(float* first, Index begin, Index tiles, Planes from) const {
    for (Index row = 0; row < tiles; ++row) {
      const auto pixels = square<2>(first, begin + row);
      for (Index c = 0, rest = channels; rest > 0; c += lanes, rest -= lanes) {
        transform<a_transposed, 4>([&](Index point) HWY_ATTR { return load(from[point][row] + c); },
                                   [&](Index i, Floats value) HWY_ATTR {
                                     if (pixels[i]) store(value, pixels[i] + c, rest);
                                   });
      }
    }
  }
};

/// y from x. Or `backward`, x's gradient from y's: the same with the window turned round and the channels exchanged.
Kernel correlate(const Images& in, const Images& out, bool backward, const Context& context) {
  const Index shared = Planes::size(in.channels, out.channels);
  const Index own = Planes::size(block, in.channels) + Planes::size(block, out.channels);
  const auto run = [=, &context](const Addresses& at) HWY_ATTR {
    const auto* const image = at.input<float>(backward ? 1 : 0);
    const auto* const weight = at.input<float>(backward ? 0 : 1);  // [y's channels, 9 places, x's channels]
    auto* free = static_cast<float*>(at.scratch);
    const Planes weights(free, in.channels, out.channels);
    context.parallel(in.channels, points * out.channels, [&](Index begin, Index end) HWY_ATTR {
      for (Index i = begin; i < end; ++i) {
        for (Index o = 0; o < weights.stride; ++o) {
          const auto read = [&](Index place) {
            if (o >= out.channels) return 0.F;
            return weight[backward ? (((9 * i) + 8 - place) * out.channels) + o
                                   : (((9 * o) + place) * in.channels) + i];
          };
          transform<g, 3>(read, [&](Index point, float value) { weights[point][i][o] = value; });
        }
      }
    });
    context.parallel(out.tiles(), in.channels * out.channels, [&](Index begin, Index end) HWY_ATTR {
      float* mine = free + (Context::share() * own);
      const Planes inputs(mine, block, in.channels);
      const Planes results(mine, block, out.channels);
      for (Index tile = begin; tile < end; tile += block) {
        const Index tiles = std::min(block, end - tile);
        in.read<b_transposed, 4>(image, tile, tiles, inputs);
        for (Index point = 0; point < points; ++point)
          SmallProduct{.a = inputs[point], .b = weights[point], .c = results[point]}(tiles, out.channels, in.channels);
        out.write(at.output<float>(0), tile, tiles, results);
      }
    });
  };
  return {run, (shared + (context.threads() * own)) * sizeof(float), name_of(ConvolutionAlgorithm::winograd)};
}

/// Each thread sums over its part of the tiles, and the parts are added in their order.
Kernel weight_gradient(const Images& x, const Images& y, const Context& context) {
  const Index parts = std::min<Index>(context.threads(), divide_up(y.tiles(), block));
  const Index own =
      Planes::size(y.channels, x.channels) + Planes::size(block, x.channels) + Planes::size(block, y.channels);
  const auto run = [=, &context](const Addresses& at) HWY_ATTR {
    context.parallel(parts, y.tiles() / parts * x.channels * y.channels, [&](Index first, Index last) HWY_ATTR {
      for (Index part = first; part < last; ++part) {
        float* mine = static_cast<float*>(at.scratch) + (part * own);
        const Planes sums(mine, y.channels, x.channels);
        const Planes inputs(mine, block, x.channels);
        const Planes slopes(mine, block, y.channels);
        const Index begin = y.tiles() * part / parts;
        const Index end = y.tiles() * (part + 1) / parts;
        for (Index tile = begin; tile < end; tile += block) {
          const Index tiles = std::min(block, end - tile);
          x.read<b_transposed, 4>(at.input<float>(0), tile, tiles, inputs);
          y.read<a, 2>(at.input<float>(1), tile, tiles, slopes);
          for (Index point = 0; point < points; ++point) {
            SmallProduct{
                .a = slopes[point], .transposed = true, .b = inputs[point], .c = sums[point], .add = tile > begin}(
                y.channels, x.channels, tiles);
          }
        }
      }
    });
    auto* free = static_cast<float*>(at.scratch);
    const Planes sums(free, y.channels, x.channels);  // The first part's. Each other's lie `own` further on.
    context.parallel(y.channels, points * parts * x.channels, [&](Index begin, Index end) HWY_ATTR {
      for (Index o = begin; o < end; ++o) {
        for (Index c = 0, rest = x.channels; rest > 0; c += lanes, rest -= lanes) {
          const auto total = [&](Index point) HWY_ATTR {
            Floats sum = 0;
            for (Index part = 0; part < parts; ++part) sum = sum + load(sums[point][o] + c + (part * own));
            return sum;
          };
          transform<g_transposed, 4>(total, [&](Index place, Floats value) HWY_ATTR {
            store(value, at.output<float>(0) + (((9 * o) + place) * x.channels) + c, rest);
          });
        }
      }
    });
  };
  return {run, parts * own * sizeof(float), name_of(ConvolutionAlgorithm::winograd)};
}

}  // namespace

Kernel winograd(const Convolution& op, const Operands& operands, Context& context) {
  const auto [x, weight, y] = op.arrange(operands.inputs, operands.outputs);
  const Shape& padding = op.settings.padding;
  const Shape none{0, 0};
  if (op.result == Convolution::Result::x)
    return correlate({y, x, {2 - padding[0], 2 - padding[1]}}, {x, x, none}, true, context);
  return op.result == Convolution::Result::y ? correlate({x, y, padding}, {y, y, none}, false, context)
                                             : weight_gradient({x, y, padding}, {y, y, none}, context);
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {

TROUPE_DISPATCH(winograd, Convolution)

bool fits_winograd(const Convolution& op, const Operands& operands) {
  const View weight = op.arrange(operands.inputs, operands.outputs)[1];
  const Shape ones{1, 1};
  return weight.dtype == DType::f32 && op.settings.stride == ones && op.settings.dilation == ones &&
         op.settings.groups == 1 && weight.shape[1] == 3 && weight.shape[2] == 3;
}

}  // namespace troupe::cpu
#endif
