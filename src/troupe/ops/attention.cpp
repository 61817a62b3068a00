#include "troupe/ops/attention.hpp"

#include <cmath>

#include "troupe/graph/detail/node.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/attention.hpp"
#include "troupe/ops/detail/custom.hpp"
#include "troupe/ops/detail/table.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe {
namespace detail {

bool AttentionOp::reads(const View& view) const {
  if (view.rank() != 4) return view.contiguous();
  if (view.contiguous() && view.offset == 0) return true;
  bool aligned = view.offset % 8 == 0 && view.strides[3] == 1;
  for (int d = 0; d < 3; ++d)
    aligned = aligned && (view.shape[d] == 1 || (view.strides[d] > 0 && view.strides[d] % 8 == 0));
  return aligned;
}

std::vector<Tensor> Attention::gradient(const Backward& backward) const {
  const auto& in = backward.inputs;
  return apply(std::make_shared<AttentionGradient>(settings),
               {in[0], in[1], in[2], backward.outputs[0], backward.outputs[1], backward.gradients[0], in[3], in[4]},
               {in[0].type(), in[1].type(), in[2].type()});
}

namespace {

/// The cosines and the sines, each [positions, pairs].
std::vector<Tensor> rotation_table(std::int64_t first, std::int64_t positions, std::int64_t pairs, double theta,
                                   Device device) {
  const std::string name = "rotary " + to_string({first, positions, pairs}) + std::to_string(theta);
  const Tensor table = shared_table(name, {2 * positions, pairs}, device, [&](std::int64_t row, std::int64_t pair) {
    const double angle = static_cast<double>(first + (row % positions)) *
                         std::pow(theta, -static_cast<double>(pair) / static_cast<double>(pairs));
    return row < positions ? std::cos(angle) : std::sin(angle);
  });
  return split(table, {positions, positions}, 0);
}

/// Turns each pair of x[..., positions, heads, width].
Tensor turn(const Tensor& x, const Tensor& cos, const Tensor& sin) {
  Shape widths(2, cos.size(-1));
  if (const std::int64_t rest = x.size(-1) - (2 * cos.size(-1)); rest > 0) widths.push_back(rest);
  std::vector<Tensor> parts = split(x, widths, -1);
  const Tensor first = cast((parts[0] * cos) - (parts[1] * sin), x.dtype());
  parts[1] = cast((parts[1] * cos) + (parts[0] * sin), x.dtype());
  parts[0] = first;
  return concat(parts, -1);
}

}  // namespace
}  // namespace detail

using detail::expect;

Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options) {
  expect(is_floating(q.dtype()) && q.dtype() == k.dtype() && k.type() == v.type() && q.rank() == 4 && k.rank() == 4 &&
             k.size(1) > 0 && q.size(0) == k.size(0) && q.size(1) % k.size(1) == 0 && q.size(3) == k.size(3) &&
             q.size(3) <= 256,
         "attention",
         "q[batch, heads, queries, width] and k, v[batch, a divisor of heads, keys, width] of one floating-point "
         "dtype, at most 256 wide",
         {q, k, v});
  const Tensor& lengths = options.lengths;
  expect(!lengths.defined() || (!is_floating(lengths.dtype()) && lengths.shape() == Shape{q.size(0)}), "attention",
         "q[batch, ...] and integer lengths[batch]", {q, lengths});
  const Tensor& spans = options.spans;
  expect(!spans.defined() ||
             (!lengths.defined() && !is_floating(spans.dtype()) && spans.shape() == Shape{q.size(0), q.size(2), 2}),
         "attention", "q[batch, heads, queries, width] and integer spans[batch, queries, 2], without lengths",
         {q, spans});
  expect(options.cap >= 0, "attention", "a cap that is not negative");
  expect(options.dropout >= 0 && options.dropout < 1, "attention", "a dropout from 0 up to, not including, 1");
  if (q.size() == 0 || k.size() == 0) return detail::over_nothing(fill(q, 0), {q, k, v});

  using Limits = detail::AttentionSettings::Limits;
  const Tensor& limits = spans.defined() ? spans : lengths;
  detail::AttentionSettings settings{.causal = options.causal,
                                     .limits = spans.defined()     ? Limits::spans
                                               : lengths.defined() ? Limits::lengths
                                                                   : Limits::none,
                                     .scale = static_cast<float>(options.scale.value_or(1 / std::sqrt(q.size(3)))),
                                     .cap = static_cast<float>(options.cap),
                                     .dropout = static_cast<float>(options.dropout)};
  const Tensor queries = transpose(q, 1, 2);
  Tensor counters = queries;
  if (options.dropout > 0) {
    std::tie(settings.random, counters) =
        detail::next_random_stream({q.size(0), q.size(1), q.size(2), k.size(2)}, q.device());
  }
  const auto outputs = detail::apply(std::make_shared<detail::Attention>(settings),
                                     {queries, transpose(k, 1, 2), transpose(v, 1, 2),
                                      limits.defined() ? cast(limits, DType::i32) : queries, counters},
                                     {queries.type(), {DType::f32, {q.size(0), q.size(1), q.size(2)}}});
  return transpose(outputs[0], 1, 2);
}

Tensor rotary(const Tensor& x, std::int64_t first, double theta) {
  expect(is_floating(x.dtype()) && x.rank() >= 3 && x.size(-1) % 2 == 0, "rotary",
         "floating-point x[..., heads, positions, an even width]", {x});
  expect(first >= 0 && theta > 0, "rotary", "a first position that is not negative and a positive theta");
  const Shape shape{x.size(-2), 1, x.size(-1) / 2};
  const auto table = detail::rotation_table(first, shape[0], shape[2], theta, x.device());
  // With the heads inside the positions, as projections make them and attention takes them.
  return transpose(detail::turn(transpose(x, -3, -2), reshape(table[0], shape), reshape(table[1], shape)), -3, -2);
}

Tensor rotary(const Tensor& x, const Tensor& cos, const Tensor& sin) {
  expect(is_floating(x.dtype()) && x.rank() == 4 && cos.dtype() == DType::f32 && cos.type() == sin.type() &&
             cos.rank() == 3 && (cos.size(0) == 1 || cos.size(0) == x.size(0)) && cos.size(1) == x.size(2) &&
             2 * cos.size(2) <= x.size(3),
         "rotary",
         "floating-point x[batch, heads, positions, width] and f32 cos, sin[batch or 1, positions, at most width / 2]",
         {x, cos, sin});
  return transpose(detail::turn(transpose(x, 1, 2), unsqueeze(cos, 2), unsqueeze(sin, 2)), 1, 2);
}

}  // namespace troupe
